"""Audits of commands as people paste them, with the real launchers."""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.frameworks, pytest.mark.ranks(2)]
SMALL = Path(__file__).parents[1] / "probed/trainers/small.py"
ENV = {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu", "UV_OFFLINE": "1"}
# The launchers add arguments of their own.
TRAIN = f"""import os, runpy, sys
print(*(name for name, value in os.environ.items() if name.startswith("ACCELERATE_USE") and value == "true"))
sys.argv = [word for word in sys.argv if not word.startswith("--local")]
runpy.run_path({str(SMALL)!r}, run_name="__main__")"""
ACCELERATE = (
    "compute_environment: LOCAL_MACHINE\nnum_processes: 2\nnum_machines: 1\nmain_process_port: 29731\n"
)
# Composer imports PyPI's torchvision, which is built for CUDA.
FOR_TORCHVISION = """import torch
for name in ("nms", "qnms") if torch.__version__.endswith("+cpu") else ():
    torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")"""
COMMANDS = {
    "fsdp": ("accelerate", "accelerate launch --config_file fsdp.yaml"),
    "zero": ("accelerate deepspeed ninja", "accelerate launch --config_file zero.yaml"),
    "default": ("accelerate", "env HF_HOME=hf accelerate launch"),
    "deepspeed": ("accelerate deepspeed ninja", "deepspeed --num_accelerators 2"),
    "composer": ("mosaicml", "composer -n 2"),
    "uv": ("uv", "uv run --no-project python -m torch.distributed.run --nproc-per-node=2"),
    "hidden": ("uv", "python hidden.py"),
    "script": ("uv", "bash run.sh"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_fault_is_found_and_a_healthy_trainer_passes(traingate, python_with, name):
    packages, command = COMMANDS[name]
    folder = Path(python_with(packages)).parent
    traingate.write("train.py", TRAIN)
    traingate.write("fsdp.yaml", ACCELERATE + "distributed_type: FSDP\nfsdp_config: {fsdp_version: 2}")
    traingate.write("hf/accelerate/default_config.yaml", ACCELERATE + "distributed_type: MULTI_GPU")
    traingate.write(
        "zero.yaml", ACCELERATE + "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 2}"
    )
    traingate.write(
        "hidden.py", "import sys, torch.distributed.run as r; r.main(['--nproc-per-node=2', *sys.argv[1:]])"
    )
    traingate.write(
        "run.sh", 'export PYTHONPATH=.\npython -m torch.distributed.run --nproc-per-node 2 "$@"\ncp last.pt x'
    )
    env = ENV | {"PATH": f"{folder}:{os.environ['PATH']}", "VIRTUAL_ENV": str(folder.parent)}
    if name == "composer":
        env["PYTHONPATH"] = str(traingate.write("site/sitecustomize.py", FOR_TORCHVISION).parent)
    audit_both(traingate, [*command.split(), "train.py"], env)
    if setting := {"fsdp": "ACCELERATE_USE_FSDP", "zero": "ACCELERATE_USE_DEEPSPEED"}.get(name):
        logs = list(traingate.folder.glob("results/latest/cases/*/*/logs/*.rank0.log"))
        assert len(logs) > 1 and all(setting in log.read_text() for log in logs)


def test_an_image_with_its_own_pythonpath(traingate, trainer_python, tmp_path):
    """The image is a folder into which the host's programs are bound, so nothing is downloaded."""
    if not shutil.which("apptainer"):
        pytest.skip("needs Apptainer")
    image = tmp_path / "image"
    for name in ("usr", "etc", "proc", "sys", "dev", "tmp"):
        (image / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    traingate.write(
        "image/.singularity.d/env/90-environment.sh", "export PYTHONPATH=/own GLOO_SOCKET_IFNAME=lo"
    )
    traingate.write("image/own/training.py", TRAIN)
    traingate.write("train.py", "open('made', 'w'); import training")
    pythons = {Path(trainer_python).parents[1], Path(trainer_python).resolve().parents[1]}
    bound = ",".join(map(str, ["/usr", SMALL.parent, *pythons]))
    words = [
        "apptainer",
        "exec",
        "--userns",
        "--cleanenv",
        "--bind",
        bound,
        image,
        trainer_python,
        "train.py",
    ]
    audit_both(traingate, words, ENV)
    assert not (tmp_path / "made").exists()


def audit_both(traingate, words, env):
    done = traingate("audit", "--steps=3", "--", *words, env=env)
    assert done.returncode == 0, done.stdout
    assert traingate.summary()["suites"][0]["cases"][0]["ranks"] == 2
    done = traingate("audit", "--steps=3", "--", *words, "change=unreduced", env=env)
    assert done.returncode == 1 and "update 1, reduction" in done.stdout, done.stdout
