"""Audits Transformers, Lightning and nanoGPT with dropout: healthy, and with one layer's gradient doubled.

usage: python benchmarks/audit/doubled.py NANOGPT_CHECKOUT
"""

import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from auditing import ROOT, audit, first_alarm, trainer_python

environment = runpy.run_path(str(ROOT / "benchmarks/releases/run.py"))["environment"]
CACHE, RECIPES = Path.home() / ".cache/traingate-audit", ROOT / "examples/recipes"
NANOGPT = (
    "train.py --dataset=noise --device=cpu --backend=gloo --dtype=float32 --compile=False --dropout=0.1 "
    "--n_layer=2 --n_head=2 --n_embd=32 --block_size=16 --batch_size=4 --gradient_accumulation_steps=4 "
    "--eval_iters=2"
)


def for_a_cpu(checkout, folder):
    """Under DDP, nanoGPT insists on a GPU."""
    shutil.copytree(checkout, folder, dirs_exist_ok=True)
    text = (folder / "train.py").read_text().replace(", device_ids=[ddp_local_rank]", "")
    for line in ("device = f'cuda:{ddp_local_rank}'", "torch.cuda.set_device(device)"):
        text = text.replace(line, "")
    (folder / "train.py").write_text(text)
    (folder / "data/noise").mkdir()
    for part in ("train", "val"):
        np.random.default_rng(0).integers(64, size=100_000, dtype=np.uint16).tofile(
            folder / f"data/noise/{part}.bin"
        )


def trainers(python):
    """Each with the number of a linear layer, and its weight's name."""
    transformers = environment("transformers==4.57.6 accelerate==1.10.1", python, CACHE)
    words = [RECIPES / "with_transformers.py", "--output_dir={stage}", "--gradient_accumulation_steps=2"]
    yield "Transformers", transformers, words, 5, "model.layers.0.mlp.up_proj.weight"
    words = [RECIPES / "with_lightning.py", "--output={stage}", "--precision=bf16-mixed"]
    yield "Lightning, bf16", environment("lightning==2.6.6", python, CACHE), words, 0, "net.0.weight"
    yield "nanoGPT", python, NANOGPT.split(), 2, "transformer.h.0.mlp.c_fc.weight"


if __name__ == "__main__":
    wrong = 0
    with tempfile.TemporaryDirectory() as work:
        for_a_cpu(sys.argv[1], Path(work))
        for name, python, words, layer, weight in trainers(trainer_python()):
            healthy = audit([python, *words], cwd=work)
            doubled = audit(
                [python, Path(__file__).resolve().with_name("with_doubled_layer.py"), str(layer), *words],
                cwd=work,
            )
            wrong += healthy["verdict"] != "pass" or doubled["checks"][0].get("tensors") != [weight]
            print(f"{name}, healthy: {healthy['verdict']} {first_alarm(healthy)}", *healthy["not_covered"])
            print(f"{name}, doubled: {doubled['verdict']} {first_alarm(doubled)}", flush=True)
    sys.exit(wrong > 0)
