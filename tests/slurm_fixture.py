"""A real two-node Slurm for tests, as the fixture `slurm`."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

MINI_SLURM = Path(__file__).with_name("mini-slurm")


def three_free_ports():
    """The first of three in a row, below those that cases and outgoing connections get."""
    while True:
        first = random.SystemRandom().randrange(10000, 19990)
        with ExitStack() as stack:
            try:
                for port in range(first, first + 3):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
        return first


def environment(folder):
    return {
        "MINI_SLURM": str(folder),
        "SLURM_CONF": f"{folder}/slurm.conf",
        "PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}",
    }


@contextmanager
def private_cluster():
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if absent := [
        name for name in ("slurmctld", "slurmd", "srun", "munged") if not shutil.which(name, path=path)
    ]:
        pytest.skip(f"Slurm is not installed: no {', '.join(absent)}")
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))  # pytest's own folders are too long for a socket's name
    try:
        port = {"MINI_SLURM_PORT": str(three_free_ports())}
        subprocess.run([MINI_SLURM, "up", folder], env={**os.environ, **port}, check=True, timeout=120)
        yield environment(folder)
    finally:
        subprocess.run([MINI_SLURM, "down", folder], timeout=120)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def shared_slurm():
    if running := os.environ.get("MINI_SLURM"):
        yield environment(Path(running).resolve())
    else:
        with private_cluster() as variables:
            yield variables


@pytest.fixture
def slurm(request):
    """The variables to add to a command's environment. MINI_SLURM is the cluster's folder."""
    if request.node.get_closest_marker("own_slurm"):
        with private_cluster() as variables:
            yield variables
    else:
        yield request.getfixturevalue("shared_slurm")
