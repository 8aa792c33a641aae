"""Runs the `traingate` command in a fork of a process that has imported Snakemake, which saves a second."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["snakemake.cli", "smart_open", "pydantic.main", "rich.console", __name__])


def run(arguments, folder, variables, timeout):
    with tempfile.TemporaryDirectory() as logs:
        outputs = [Path(logs, name) for name in ("stdout", "stderr")]
        process = _FORKS.Process(target=_be_the_command, args=(arguments, folder, variables, outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(arguments, process.exitcode, *(o.read_text() for o in outputs))


def _be_the_command(arguments, folder, variables, outputs):
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    runpy.run_module("traingate", run_name="__main__", alter_sys=True)
