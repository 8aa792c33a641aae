"""Each scheduler, with the means to disturb it. Slurm and Grid Engine are real; LSF is a stand-in."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from slurm_fixture import three_free_ports

TESTS = Path(__file__).parent


class System:
    nodes = ()
    hold = None  # the option that keeps a job in the queue

    def __init__(self, env):
        self.env = env

    def run(self, *command):
        env = {**os.environ, **self.env}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=60).stdout


class Slurm(System):
    nodes, hold = ("n1", "n2"), "--hold"

    def asked(self, job):
        return self.run(
            "squeue", "-h", "--states=all", "-j", job, "-o", "%D nodes, %C CPUs, %m, %l, %a"
        ).strip()

    @contextmanager
    def capped(self, count):
        """The real cap needs an accounting database, so this wrapper says what sbatch then says."""
        sbatch = Path(self.env["MINI_SLURM"], "bin/sbatch")
        real = sbatch.read_text()
        refusal = "sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed"
        guard = f'[ $(squeue -h | wc -l) -lt {count} ] || {{ echo "{refusal}" >&2; exit 1; }}\n'
        sbatch.write_text(real.replace("\n", f"\n{guard}", 1))
        try:
            yield
        finally:
            sbatch.write_text(real)

    @contextmanager
    def without_node_of(self, job):
        """The node is not brought back, so this needs a cluster of its own."""
        node = self.run("squeue", "-h", "-j", job, "-o", "%B").strip()
        for state in ("DRAIN", "DOWN"):  # One that is only down returns as soon as it answers.
            self.run("scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=test")
        yield


class GridEngine(System):
    nodes, hold = ("localhost",), "-h"

    def asked(self, job):
        text = self.run("qstat", "-j", job)
        keys = ("parallel environment", "hard resource_list", "account")
        return "; ".join(re.search(rf"(?m)^{key}:\s+(.*)", text)[1] for key in keys)

    @contextmanager
    def capped(self, count):
        path = Path(self.env["SGE_ROOT"], "global")
        usual = self.run("qconf", "-sconf")
        try:
            path.write_text(re.sub(r"max_u_jobs .*", f"max_u_jobs {count}", usual))
            self.run("qconf", "-Mconf", path)
            yield
        finally:
            path.write_text(usual)
            self.run("qconf", "-Mconf", path)

    @contextmanager
    def without_node_of(self, job):
        self.run("qconf", "-ke", "localhost")
        try:
            yield
        finally:
            subprocess.run(["/usr/sbin/sge_execd"], env={**os.environ, **self.env}, cwd="/", check=True)
            while "u" in re.search(r"(?m)^all.q.*lx-\S+(.*)", self.run("qstat", "-f"))[1]:
                time.sleep(0.1)


class Lsf(System):
    nodes, hold = ("h1", "h2"), "-H"

    def asked(self, job):
        flags = json.loads(Path(self.env["MINI_LSF"], job, "flags").read_text())
        return " ".join(f"{flag} {flags[flag]}" for flag in ("-n", "-R", "-W", "-P"))

    @contextmanager
    def capped(self, count):
        Path(self.env["MINI_LSF"], "cap").write_text(str(count))
        yield

    @contextmanager
    def without_node_of(self, job):
        Path(self.env["MINI_LSF"], job, "state").write_text("UNKWN|-|-")
        yield


@pytest.fixture(scope="session")
def gridengine():
    """The variables to add to a command's environment."""
    if not os.path.exists("/usr/lib/gridengine/sge_qmaster") or not os.path.exists(
        "/usr/lib/gridengine/sge_execd"
    ):
        pytest.skip("Grid Engine is not installed")
    port = three_free_ports()
    folder = tempfile.mkdtemp(prefix="gridengine-")
    variables = {"SGE_ROOT": folder, "SGE_QMASTER_PORT": str(port), "SGE_EXECD_PORT": str(port + 1)}
    keys = {"env": {**os.environ, **variables}, "cwd": "/", "timeout": 120}
    try:
        status = subprocess.run([TESTS / "mini-gridengine", "up", folder], **keys).returncode
        if status == 3:
            pytest.skip("Grid Engine starts only in a network that has nothing but loopback")
        assert status == 0
        yield variables
    finally:
        subprocess.run([TESTS / "mini-gridengine", "down", folder], **keys)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def lsf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lsf")
    script = folder / "mini-lsf"
    script.write_text(f"#!{sys.executable} -IS\n{(TESTS / 'mini-lsf').read_text()}")
    script.chmod(0o755)
    for name in ("bsub", "bjobs", "bkill", "blaunch", "lsid"):
        (folder / name).symlink_to(script)
    return {"MINI_LSF": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


SYSTEMS = {"local": System, "slurm": Slurm, "gridengine": GridEngine, "lsf": Lsf}
