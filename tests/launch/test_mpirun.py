"""Open MPI and MPICH, for real."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from launch_support import alive, conducted, explained, hook, make_job, output_of, pids_in, run, sh

pytestmark = pytest.mark.mpi
ABORT = "from mpi4py.MPI import COMM_WORLD as world; world.Abort(5) if world.rank else world.Barrier()"
FLAVOURS = {
    "openmpi": {
        "MPI4PY_MPIABI": "openmpi",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    },
    "mpich": {"MPI4PY_MPIABI": "mpich", "UCX_TLS": "self,sm"},
}


@pytest.fixture(params=FLAVOURS)
def mpi(request, tmp_path):
    """The keys of a job under this MPI."""
    program = f"mpirun.{request.param}"
    if not shutil.which(program) or not importlib.util.find_spec("mpi4py"):
        pytest.skip(f"needs {program} and mpi4py")
    env = dict(FLAVOURS[request.param])
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):  # Debian's name for what mpi4py's wheel loads
        (tmp_path / "libmpi.so.12").symlink_to(library)
        env["LD_LIBRARY_PATH"] = str(tmp_path)
    return {"launcher": {"kind": "mpirun", "program": [program]}, "env": env}


@pytest.mark.ranks(4)
def test_the_reference_trainer(case, mpi, trainer):
    job = make_job(case, trainer, ranks=3, **mpi)
    assert run(job)["status"] == "ok", explained(job)
    for rank, output in enumerate(output_of(job)):
        assert {word for word in output.split() if word.startswith("rank=")} == {f"rank={rank}"}


def test_variables_reach_each_rank_and_expand_once(case, mpi):
    mpi["env"] |= {"LIST": "${LIST}:${RANK}"}
    mpi["launcher"] |= {"hosts": ["localhost", "unused"], "first_hosts": 1, "ranks_per_node": 2}
    script = sh("echo $RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR $LIST ${SECRET-hidden} $MASTER_PORT")
    job = make_job(case, script, ranks=2, inherit=["PATH"], before=[hook(["true"], per_node=True)], **mpi)
    assert run(job, env={"LIST": "old", "SECRET": "x"})["status"] == "ok", explained(job)
    port = int(output_of(job)[0].split()[-1])
    assert output_of(job) == [f"{rank} {rank} 2 127.0.0.1 old:{rank} hidden {port}" for rank in (0, 1)]


def test_a_crash_names_its_rank_and_leaves_nothing(case, mpi):
    script = "setsid sleep 300 & echo $! $$ >> pids; [ $RANK = 1 ] && exit 3; wait"
    job = make_job(case, sh(script), ranks=2, **mpi)
    assert run(job)["reason"] == "rank 1 exited with status 3"
    assert not alive(pids_in(job, 2))


def test_an_abort_names_its_rank(case, mpi):
    job = make_job(case, [sys.executable, "-c", ABORT], ranks=2, **mpi)
    record = run(job)
    assert record["status"] == "crashed"
    assert record["reason"].startswith("rank 1 "), explained(job)
    assert "status 5" in record["reason"]


def test_the_flavour_is_found_behind_a_script(case, mpi, tmp_path):
    script = tmp_path / "launch"
    script.write_text(f'#!/bin/sh\nexec {mpi["launcher"]["program"][0]} "$@"\n')
    script.chmod(0o755)
    mpi["launcher"] |= {"program": [str(script)], "ranks_per_node": 2}
    job = make_job(case, sh("echo $RANK"), ranks=2, **mpi)
    run(job)
    assert output_of(job) == ["0", "1"]


@pytest.mark.slurm
@pytest.mark.ranks(4)
def test_it_finds_the_allocations_nodes_from_the_job_id_alone(case, mpi, slurm):
    if "mpich" in mpi["launcher"]["program"][0]:
        mpi["launcher"]["options"] = ["-localhost", "127.0.0.1"]
    only_the_id = 'exec env -i PATH="$PATH" HOME="$HOME" SLURM_JOB_ID=$SLURM_JOB_ID "$@"'
    before = ["salloc", "--nodes=2", "--ntasks=4", *sh(only_the_id), "sh"]
    job = make_job(case, sh("echo $RANK $LOCAL_RANK $MASTER_ADDR"), ranks=4, nodes=2, **mpi)
    record = run(job, env=slurm, before=before)
    assert (record["status"], record["nodes"]) == ("ok", ["n1", "n2"]), explained(job)
    assert output_of(job) == [f"{rank} {rank % 2} 127.0.0.1" for rank in range(4)]


@pytest.mark.slurm
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)  # Open MPI would need Slurm's PMIx plugin.
@pytest.mark.ranks(4)
def test_an_abort_under_srun_is_a_crash_though_slurm_calls_it_cancelled(case, mpi, slurm):
    launcher = {"kind": "srun", "options": ["--mpi=pmi2"]}
    job = make_job(case, [sys.executable, "-c", ABORT], ranks=2, launcher=launcher, env=mpi["env"])
    record = run(job, env=slurm)
    assert record["status"] == "crashed", explained(job)
    assert record["reason"].startswith("rank 1 "), explained(job)


def test_a_ranks_last_words_outlive_its_shim(case, mpi):
    """MPI_Abort kills a shim with no warning. Here it has surely not copied the last line by then."""
    settled = "until [ $(wc -w < /proc/$PPID/task/$PPID/children) = 2 ]; do sleep 0.01; done"
    job = make_job(case, sh(f"{settled}; kill -STOP $PPID; echo last words; kill -KILL $PPID"), **mpi)
    assert run(job)["status"] == "crashed"
    assert (case / "logs/main.rank0.log").read_text() == "last words\n"


def test_a_command_with_its_own_mpirun_gives_a_second_layout(case, mpi):
    script = "from mpi4py.MPI import COMM_WORLD as world; print(world.allreduce(1), end='')"
    command = [*mpi["launcher"]["program"], "-np", "2", sys.executable, "-c", script]
    env = mpi["env"] | {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    job = conducted(case, command, 'start("main"); start("b", like="reference")', env=env, launcher="itself")
    assert run(job)["status"] == "ok", explained(job)
    assert (output_of(job, 0), output_of(job, 1)) == (["22"], ["1"])


def test_ranks_with_private_files_still_meet(case, mpi, tmp_path):
    script = "from mpi4py.MPI import COMM_WORLD as world; open('made', 'w'); print(world.allreduce(1))"
    job = conducted(case, [sys.executable, "-c", script], 'start("main")', cwd=str(tmp_path), **mpi)
    assert run(job)["status"] == "ok", explained(job)
    assert output_of(job) == ["2", "2"] and not (tmp_path / "made").exists()
