"""Planned command lines. For poprun, jsrun, Pyxis and GPUs these arguments are all that is checked."""

import shlex

import pytest

from launch_support import make_job, role
from traingate import plugins
from traingate.errors import UserError
from traingate.launch.preview import in_its_software, planned_commands


def line(launcher, command=("train",), **keys):
    (words,) = planned_commands(make_job("/case", command, launcher=launcher, **keys))
    return shlex.join(words)


@pytest.mark.parametrize("kind", sorted(plugins.built_in("launcher")))
def test_every_kind_plans_without_its_program_and_writes_nothing(kind, tmp_path):
    launcher = {"kind": kind, "program": ["absent"]}
    (words,) = planned_commands(make_job(tmp_path / "case", ["train", "a b"], ranks=256, launcher=launcher))
    assert words[-2:] == ["train", "a b"]
    assert not list(tmp_path.iterdir())


def test_a_line_for_each_stage_and_role():
    roles = {"ps": role(["serve"], 2, server=True), "trainer": role(["train"], 2)}
    job = make_job("/case", stages=[{"roles": roles}, {"command": ["test"]}], wrapper=["nice"])
    assert planned_commands(job) == [["nice", "train"], ["nice", "serve"], ["nice", "test"]]


def test_srun_with_gpus():
    launcher = {"kind": "srun", "ranks_per_node": 2, "options": ["--mpi=pmix"]}
    keys = {"nodes": 128, "ranks": 256, "cpus_per_rank": 4, "gpus_per_node": 2, "memory_mb": 900}
    assert line(launcher, account="ml", **keys) == (
        "srun --nodes=128 --ntasks=256 --cpus-per-task=4 --ntasks-per-node=2 --exact --kill-on-bad-exit=1"
        " --wait=0 --export=ALL --gpus-per-node=2 --mem=900M --time=4 --account=ml --mpi=pmix train"
    )


def test_one_rank_asks_for_one_node():
    assert line("srun", nodes=2).startswith("srun --nodes=1 --ntasks=1 ")


def test_a_step_always_names_its_tasks_per_node_as_lightning_needs():
    assert " --ntasks-per-node=2 " in line("srun", ranks=2)


def test_gpus_asked_for_by_gres_reach_srun_and_the_container():
    words = line("srun", submit_options=["--gres", "gpu:a100:2"], container={"image": "torch.sif"}).split()
    assert {"--gres=gpu:a100:2", "--nv"} <= set(words)


def test_excluded_nodes_are_left_out():
    assert " --exclude=a,b " in line("srun", exclude_nodes=["a", "b"])
    assert " --host b:1,c:1 " in line({**MPI, "program": ["mpirun.openmpi"]}, ranks=2, exclude_nodes=["a"])


def test_open_mpi_is_left_to_bind_where_the_mapping_does():
    assert "--bind-to" not in line(
        {"kind": "mpirun", "program": ["mpirun.openmpi"], "options": ["--map-by", "slot:PE=4"]}
    )


def test_under_pyxis_modules_load_on_the_host_and_weights_are_read_in_the_image():
    keys = {"container": {"runtime": "pyxis", "image": "torch.sqsh"}, "modules": ["cuda/12"]}
    for words in (line("srun", **keys).split(), in_its_software(make_job("/case", **keys), "/build")):
        order = ["cuda/12", "srun", "--container-image=torch.sqsh"]
        assert [word for word in words if word in order] == order


MPI = {"kind": "mpirun", "hosts": ["a", "b", "c"], "first_hosts": 2, "forward": ["NCCL_DEBUG"]}


def test_open_mpi():
    launcher = {
        **MPI,
        "program": ["mpirun.openmpi"],
        "mca": {"pml": "ob1"},
        "options": ["--bind-to", "socket"],
    }
    assert line(launcher, ranks=8, env={"A": "1", "B": "${PATH}:${RANK}"}, wrapper=["./wrap.sh"]) == (
        "mpirun.openmpi -np 8 --oversubscribe --host a:4,b:4 --map-by ppr:4:node -x NCCL_DEBUG -x A -x PATH"
        " --mca pml ob1 --bind-to socket ./wrap.sh train"
    )


def test_mpich():
    launcher = {**MPI, "program": ["mpirun.mpich"]}
    assert line(launcher, ranks=8) == "mpirun.mpich -np 8 -hosts a,b -ppn 4 train"
    with pytest.raises(UserError, match="mca"):
        line({**launcher, "mca": {"pml": "ob1"}})


def test_torchrun_comes_from_the_commands_python():
    assert line("torchrun", ["/env/bin/python", "ddp.py"], ranks=2) == (
        "/env/bin/python -m torch.distributed.run --nnodes=1 --node-rank=0 --nproc-per-node=2"
        " '--master-addr=${TRAINGATE_MASTER_ADDR}' '--master-port=${TRAINGATE_MASTER_PORT}'"
        " --no-python /env/bin/python ddp.py"
    )


def test_poprun():
    launcher = {"kind": "poprun", "replicas": 8, "hosts": ["a", "b"], "options": ["--ipus-per-replica=2"]}
    launcher["mpi_global_args"] = ["--tag-output", "--allow-run-as-root"]
    assert line(launcher, ranks=4) == (
        "poprun --num-instances 4 --num-replicas 8 --host a,b"
        " '--mpi-global-args=--tag-output --allow-run-as-root' --ipus-per-replica=2 train"
    )


def test_jsrun():
    assert line("jsrun", ranks=8, nodes=2, cpus_per_rank=10, gpus_per_node=4) == (
        "jsrun --nrs 2 --rs_per_host 1 --tasks_per_rs 4 --cpu_per_rs 40 --gpu_per_rs 4 --bind packed:10 train"
    )
    assert "--nrs 2 --rs_per_host 1 --np 3 --cpu_per_rs 2 " in line("jsrun", ranks=3, nodes=2)


def test_pyxis():
    container = {"runtime": "pyxis", "image": "torch.sqsh", "mounts": ["/data", "/a:/b:ro"]}
    words = line("local", container=container).split()
    assert words[0] == "srun"
    assert words[-4] == "--container-image=torch.sqsh"
    assert words[-3].startswith("--container-mounts=/data:/data,/a:/b:ro,/case:/case,")
    assert words[-2:] == ["--container-workdir=/case/work", "train"]


def test_software_goes_between_the_launcher_and_the_command():
    keys = {"modules": ["cuda/12"], "conda": "/env", "wrapper": ["nice"], "gpus_per_node": 1}
    words = line("srun", container={"image": "torch.sif"}, **keys).split()
    order = ["srun", "cuda/12", "apptainer", "--nv", "torch.sif", "/env", "nice", "train"]
    assert [word for word in words if word in order] == order
