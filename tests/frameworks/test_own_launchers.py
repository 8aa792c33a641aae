"""Audits of commands as people paste them, with the real launchers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.frameworks, pytest.mark.ranks(2)]
TRAINERS = Path(__file__).parent / "trainers"
SMALL = Path(__file__).parents[1] / "probed/trainers/small.py"
ENV = {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu", "UV_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
ENV |= {"OMPI_MCA_oob_tcp_if_include": "lo"}
# The launchers add arguments of their own.
TRAIN = f"""import runpy, sys
sys.argv = [word for word in sys.argv if not word.startswith("--local")]
runpy.run_path({str(SMALL)!r}, run_name="__main__")"""
HIDDEN = "import sys, torch.distributed.run as r; r.main(['--nproc-per-node=2', *sys.argv[1:]])"
SCRIPT = 'export PYTHONPATH=.\npython -m torch.distributed.run --nproc-per-node 2 "$@"\ncp last.pt x'
MACHINE = "compute_environment: LOCAL_MACHINE\nnum_processes: 2\nnum_machines: 1\nmain_process_port: 29731\n"
FSDP = """distributed_type: FSDP
fsdp_config: {fsdp_version: 2, fsdp_auto_wrap_policy: SIZE_BASED_WRAP, fsdp_min_num_params: 100}"""
ZERO = """distributed_type: DEEPSPEED
deepspeed_config: {zero_stage: 2, gradient_accumulation_steps: 1, gradient_clipping: 1.0}"""
ACCELERATE = "accelerate==1.16.0 deepspeed==0.20.4 transformers==5.27.1"
# Composer asks for an older PyTorch.
COMPOSER = (
    "torchvision==0.28.0 coolname==2.2.0 importlib-metadata mosaicml-cli psutil py-cpuinfo tabulate "
    "torch_optimizer torchmetrics tqdm --no-deps mosaicml==0.32.1"
)
LAUNCHERS = {
    "deepspeed": (ACCELERATE, "deepspeed --num_accelerators 2"),
    "uv": ("uv", "uv run --no-project torchrun --nproc-per-node=2"),
    "hidden": ("uv", "python hidden.py"),
    "script": ("uv", "bash run.sh"),
    "openmpi": ("uv", "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 sh from_mpi.sh"),
    "mpich": ("uv", "mpirun.mpich -n 2 sh from_mpi.sh"),
}
FROM_MPI = """export RANK=$OMPI_COMM_WORLD_RANK$PMI_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE$PMI_SIZE
MASTER_ADDR=127.0.0.1 MASTER_PORT=29732 exec python "$@" """
FINE_TUNERS = {
    "llamafactory": (
        "llamafactory==0.9.5 torchvision==0.28.0",
        "FORCE_TORCHRUN=1 NPROC_PER_NODE=2 llamafactory-cli train lora_sft.yaml",
    ),
    "torchtune": (
        "torchtune==0.6.1 torchao==0.11.0 torchvision==0.28.0",
        "tune run --nproc_per_node 2 full_finetune_distributed --config full_finetune.yaml",
    ),
}


@pytest.fixture
def activated(python_with, tmp_path):
    """The variables of an environment with these packages. The test's folder gets the trainers."""
    shutil.copytree(TRAINERS, tmp_path, dirs_exist_ok=True)

    def variables(packages):
        folder = Path(python_with(packages)).parent
        own = {"PATH": f"{folder}:{os.environ['PATH']}", "VIRTUAL_ENV": str(folder.parent)}
        return ENV | own | {"PYTHONPATH": str(tmp_path / "on_cpu"), "HF_HOME": str(tmp_path / "hf")}

    return variables


def assert_passes(traingate, words, env):
    done = traingate("audit", "--steps=4", "--", *words, env=env)
    assert done.returncode == 0, done.stdout
    assert traingate.summary()["suites"][0]["cases"][0]["ranks"] == 2


def assert_finds(traingate, words, env, place):
    done = traingate("audit", "--steps=4", "--", *words, env=env)
    assert done.returncode == 1 and traingate.summary()["verdict"] == "fail", done.stdout
    assert place in done.stdout, done.stdout


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_launcher(traingate, activated, name):
    packages, command = LAUNCHERS[name]
    for file, text in {
        "train.py": TRAIN,
        "hidden.py": HIDDEN,
        "run.sh": SCRIPT,
        "from_mpi.sh": FROM_MPI,
    }.items():
        traingate.write(file, text)
    words, env = [*command.split(), "train.py"], activated(packages)
    assert_passes(traingate, words, env)
    assert_finds(traingate, [*words, "change=unreduced"], env, "update 1, reduction")


@pytest.mark.parametrize(
    ("file", "text"),
    [("fsdp.yaml", FSDP), ("zero.yaml", ZERO), ("hf/accelerate/default_config.yaml", FSDP)],
    ids=["fsdp", "zero", "default"],
)
def test_accelerate_shards_as_its_file_says(traingate, activated, file, text):
    traingate.write(file, MACHINE + text)
    words = ["accelerate", "launch", *(["--config_file", file] * ("/" not in file)), "accelerated.py"]
    assert_passes(traingate, words, env := activated(ACCELERATE))
    for start, weights in (("main", 242), ("reference", 484)):
        (log,) = traingate.folder.glob(f"results/latest/cases/*/*/logs/{start}.rank0.log")
        assert f"this rank steps {weights} weights" in log.read_text()
    assert_finds(traingate, words, env | {"PLANTED": "1"}, "update 1")


def test_composer(traingate, activated):
    words = ["composer", "-n", "2", Path(__file__).parents[2] / "benchmarks/public/with_composer.py"]
    assert_passes(traingate, words, env := activated(COMPOSER))
    assert_finds(traingate, words, env | {"PLANTED": "1"}, "update 1")


@pytest.mark.parametrize("name", FINE_TUNERS)
def test_a_fine_tuner(traingate, activated, python_with, name):
    packages, command = FINE_TUNERS[name]
    env = activated(packages)
    subprocess.run([python_with(packages), "tiny_llama.py"], cwd=traingate.folder, check=True)
    assert_passes(traingate, command.split(), env)
    assert_finds(traingate, command.split(), env | {"PLANTED": "1"}, "update 1")
    assert not (traingate.folder / "saves").exists()


def test_an_image_with_its_own_pythonpath(traingate, trainer_python, image):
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
    assert_passes(traingate, words, ENV)
    assert_finds(traingate, [*words, "change=unreduced"], ENV, "update 1, reduction")
    assert not (traingate.folder / "made").exists()
