"""The audit on a real GPU: `scripts/test-cuda`. Two ranks share one where there is no other."""

import json
import subprocess
from pathlib import Path

import pytest

from traingate.generate.audit import audit_suite

pytestmark = [pytest.mark.torch, pytest.mark.cuda]
TRAINER = Path(__file__).parent / "trainers/on_gpu.py"
MEMORY = """
import json, sys, torch
sys.path.insert(0, sys.argv[1])
from traingate_probe.fingerprints import fingerprint
fingerprint("first", torch.ones(8, 8, device="cuda"))  # cuBLAS takes its workspace
found = []
for shape, dtype in [((2**28,), torch.float32), ((2**27, 1), torch.uint8), ((8, 4096, 4096), torch.bfloat16)]:
    tensor = torch.ones(shape, dtype=dtype, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    norm = fingerprint("x", tensor)[0][0].item()
    found.append([torch.cuda.max_memory_allocated() - before, tensor.nbytes, norm**2 / tensor.numel()])
print(json.dumps(found))
"""


@pytest.fixture(scope="session", autouse=True)
def gpu(trainer_python):
    if not Path("/dev/nvidiactl").exists():
        pytest.skip("needs a GPU")
    subprocess.run([trainer_python, "-c", "import torch; assert torch.cuda.is_available()"], check=True)


@pytest.fixture
def audit(judged):
    return lambda words: judged(audit_suite(["python", str(TRAINER), *words.split()], 2, 12, []))


@pytest.mark.parametrize(
    ("words", "precision"),
    [
        ("nccl", "float32"),
        ("tf32", "tf32"),
        ("conv", "tf32"),
        ("bf16 flash fused", "bfloat16"),
        ("fp16", "float16"),
        ("fp16 fused", "float16"),
        ("bf16 compile", "bfloat16"),
        ("nccl fsdp bf16", "bfloat16"),
        ("full", "float32"),
    ],
)
def test_a_healthy_trainer_is_compared_in_its_precision(audit, words, precision):
    outcomes = audit(words)
    assert [one.message for one in outcomes if one.verdict != "pass"] == []
    watched, gradients, moves = outcomes[0].details["scope"]["compared"][:3]
    count = 9 if words == "conv" else 7
    assert (
        watched.endswith(f"in {precision}")
        and f"of {count} tensors" in gradients
        and f"{count} tensors" in moves
    )


@pytest.mark.parametrize(
    ("words", "phase", "tensor"),
    [
        ("nccl own_count", "gradient", None),
        ("own_count full", "gradient", None),
        ("overstep bf16 fused", "update", "head.weight"),
        ("overstep tf32", "update", "head.weight"),
    ],
)
def test_a_fault_is_found(audit, words, phase, tensor):
    first = audit(words)[0]
    assert (first.verdict, first.first_step, first.details["phase"]) == ("fail", 1, phase), first.message
    assert tensor in (None, first.details["tensors"][0])


def test_a_fingerprint_needs_little_memory_whatever_the_shape(trainer_python):
    source = Path(__file__).parents[2] / "scripts"
    for used, size, mean_square in json.loads(
        subprocess.check_output([trainer_python, "-c", MEMORY, source])
    ):
        assert used < 0.01 * size + 16e6 and mean_square == pytest.approx(1, rel=1e-3)
