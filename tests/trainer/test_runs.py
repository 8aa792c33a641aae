"""The trainer in real processes, without the gate."""

import importlib.util
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest

from traingate_trainer.links import SocketLink, call, listen
from traingate_trainer.main import main

HARD = ["--steps=30", "--batch=50", "--mask=0.3", "--clip=0.5", "--schedule=cosine", "--warmup=3"]


def values(text, name, rank=0):
    lines = [dict(pair.split("=") for pair in line.split()) for line in text.splitlines()]
    return [float(line[name]) for line in lines if name in line and line["rank"] == str(rank)]


def output(processes):
    ended = [process.communicate(timeout=120) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), ended
    return "".join(text for text, _ in ended)


@pytest.fixture
def alone(digits, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        main([f"--data={digits}", *flags])
        return capsys.readouterr().out

    return run


@pytest.fixture
def ranks(start, free_port):
    def run(size, *flags, **env):
        world = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        return [start(*flags, RANK=rank, **world, **env) for rank in range(size)]

    return run


@pytest.mark.parametrize("path", ["partitioned", "distributed"])
@pytest.mark.ranks(4)
def test_uneven_ranks_and_micro_batches_train_like_one_process(alone, ranks, path):
    single, several = alone(*HARD), output(ranks(3, *HARD, "--accumulate=2", f"--input={path}"))
    assert len(values(single, "loss")) == 30
    for name in ("loss", "grad_norm", "test_loss", "test_accuracy"):
        assert values(several, name, rank=2) == pytest.approx(values(single, name), rel=1e-5)
    assert values(several, "weights_crc", rank=0) == values(several, "weights_crc", rank=2)
    assert (values(several, "test_rows"), values(several, "world_size")) == ([401], [3])


def test_a_rank_may_have_no_rows(alone, ranks):
    flags = ["--steps=3", "--batch=1"]
    several = output(ranks(2, *flags, "--input=distributed"))
    assert values(several, "loss") == pytest.approx(values(alone(*flags), "loss"), rel=1e-5)


@pytest.mark.ranks(4)
def test_instances_train_apart_and_the_variables_of_srun_do_not_mean_mpi(ranks):
    text = output(ranks(4, "--steps=3", "--procs-per-model=2", PMI_RANK=0, PMI_SIZE=4, PMIX_RANK=0))
    first, second, third, fourth = (values(text, "weights_crc", rank) for rank in range(4))
    assert first == second != third == fourth
    assert [values(text, "instance", rank)[0] for rank in range(4)] == [0, 0, 1, 1]


def test_a_rank_ends_when_its_peer_dies(ranks):
    survivor, victim = ranks(2, "--steps=100000000")
    victim.stdout.readline()
    victim.kill()
    assert "traingate_trainer: error" in survivor.communicate(timeout=120)[1]
    assert survivor.returncode == 1


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
def test_a_resumed_run_is_exact(alone, tmp_path, optimizer):
    flags = [*HARD, f"--optimizer={optimizer}"]
    before = alone(*flags, "--stop-at=11", "--checkpoints=c", "--checkpoint-every=4")
    assert {path.name.split(".")[2] for path in (tmp_path / "c").iterdir()} == {"step8", "step11"}
    after = alone(*flags, "--resume=c", "--checkpoints=c", "--clean-up")
    assert values(before + after, "weights_crc") == values(alone(*flags), "weights_crc")
    assert not list((tmp_path / "c").iterdir())


def test_saved_weights_evaluate_alike_and_forward_only_changes_none(alone):
    trained = alone("--steps=5", "--output=o")
    evaluated = alone("--evaluate=o")
    assert values(evaluated, "test_loss") == values(trained, "test_loss")
    assert not values(evaluated, "loss")
    forward = alone("--steps=5", "--forward-only")
    assert values(forward, "loss")[0] == values(trained, "loss")[0]
    assert len(set(values(forward, "weights_crc"))) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--resume=."], "no checkpoint of all 1 ranks"),
        (["--resume=c", "--hidden=3"], "another model"),
        (["--resume=c", "--optimizer=adam"], "another optimizer"),
        (["--procs-per-model=2"], "do not divide"),
    ],
)
def test_a_run_that_cannot_start_says_why(alone, flags, message):
    alone("--steps=1", "--checkpoints=c")
    with pytest.raises(SystemExit, match=message):
        alone(*flags)


@pytest.mark.parametrize("update", ["sync", "async"])
@pytest.mark.ranks(4)
def test_parameter_servers(alone, start, free_port, update):
    endpoints = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    flags = ["--steps=60", "--optimizer=adagrad"]
    remote = [*flags, f"--servers={','.join(endpoints)}", f"--update={update}"]
    servers = [start(*remote, f"--serve={endpoint}", "--trainers=2") for endpoint in endpoints]
    text = output([*(start(*remote, RANK=rank, WORLD_SIZE=2) for rank in range(2)), *servers])
    in_step = values(text, "loss", rank=1) == pytest.approx(values(alone(*flags), "loss"), abs=1e-3)
    assert in_step == (update == "sync")
    assert values(text, "test_accuracy")[0] > 90


def test_a_link_carries_arrays_and_refuses_anything_else():
    with listen("127.0.0.1", 0) as listener:
        near = call(*listener.getsockname(), rank=7)
        far = SocketLink(listener.accept()[0])
    with near.socket, far.socket:
        assert list(far.receive()) == [7]
        for array in (np.float32([[1, 2, 3], [4, 5, 6]]), np.zeros((0, 3)), np.arange(3)):
            near.send(array)
            np.testing.assert_array_equal(far.receive(), array, strict=True)
        near.socket.sendall(b"GET / HTTP/1.1\r\n")
        near.socket.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionError, match="not an array"):
            far.receive()


@pytest.mark.mpi
@pytest.mark.parametrize(
    "prefix",
    [
        "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 "
        "--mca oob_tcp_if_include lo",
        "mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm",
    ],
    ids=["openmpi", "mpich"],
)
def test_under_mpi_the_ranks_need_no_master_address(alone, start, prefix, tmp_path):
    if not shutil.which(prefix.split()[0]) or not importlib.util.find_spec("mpi4py"):
        pytest.skip("needs this MPI and mpi4py")
    flags = ["--steps=4", "--batch=51"]
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):  # Debian's name; mpi4py's wheel wants MPICH's.
        (tmp_path / "libmpi.so.12").symlink_to(library)
    launch = [*prefix.split(), "-n", "2"]
    text = output([start(*flags, "--input=distributed", prefix=launch, LD_LIBRARY_PATH=tmp_path)])
    assert values(text, "world_size") == [2]
    assert values(text, "loss", rank=1) == pytest.approx(values(alone(*flags), "loss"), rel=1e-5)
