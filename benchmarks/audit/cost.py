"""What the probe adds to a step, and what an audit costs against one plain run.

usage: python benchmarks/audit/cost.py step
       python benchmarks/audit/cost.py audit [FLAGS OF THE AUDIT] SCRIPT [ARGUMENTS FOR ABOUT 20 UPDATES]

For `step`, a plain and a probed trainer run side by side, so that both meet the same load.
"""

import os
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path
from statistics import median

from auditing import VARIABLES, audit, first_alarm, trainer_python

from traingate.audit.folders import probe_folder
from traingate.generate.stages import probe_variables

STEPS, WARM_UP = 22, 2
ONE_THREAD = VARIABLES | {"OMP_NUM_THREADS": "1"}


def cost_of_a_step(python):
    command = [python, Path(__file__).with_name("thirty_million.py")]
    probe = {"enabled": True, "steps": None, "dropout": True, "perturb": False, "reference": False}
    with tempfile.TemporaryDirectory() as work:
        variants = ONE_THREAD, ONE_THREAD | probe_variables(probe, work, "main", {"PYTHONPATH": ""})
        runs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for env in variants]
        seconds = [[float(run.stdout.readline()) for run in runs] for _ in range(STEPS)]
        for run in runs:
            run.kill()
            run.wait()
        journal = (probe_folder(work, "main") / "rank0.jsonl").read_text()
    plain, probed = map(median, zip(*seconds[WARM_UP:], strict=True))
    size = len(journal) / journal.count('"record":"step"') / 1000
    print(f"a step: {plain:.2f} s, probed {probed:.2f} s ({probed / plain - 1:+.1%}); {size:.0f} kB")


def plain_run(command):
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "19517"}
    variants = (ONE_THREAD | meeting | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as work:
        ranks = [subprocess.Popen(command, env=env, cwd=work, **quiet) for env in variants]
        assert not any(rank.wait() for rank in ranks)


def passing_audit(command, flags):
    suite = audit(command, flags=flags)
    assert suite["verdict"] == "pass", first_alarm(suite)


def measured(work, *arguments):
    """CPU seconds of all its processes, and the peak megabytes of the largest."""
    if not (child := os.fork()):
        work(*arguments)
        os._exit(0)
    _, status, usage = os.wait4(child, 0)
    assert not status
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cost_of_an_audit(command, flags):
    plain, audited = measured(plain_run, command), measured(passing_audit, command, flags)
    for unit, before, after in zip(("CPU seconds", "MB in one process"), plain, audited, strict=True):
        print(f"{unit}: a plain run {before:.1f}, an audit {after:.1f} ({after / before:.2f} times)")


if __name__ == "__main__":
    words = sys.argv[1:]
    if words == ["step"]:
        cost_of_a_step(trainer_python())
    elif words[:1] == ["audit"] and words[1:]:
        flags = list(takewhile(lambda word: word.startswith("--"), words[1:]))
        script, *rest = words[1 + len(flags) :]
        cost_of_an_audit([trainer_python(), Path(script).resolve(), *rest], flags)
    else:
        sys.exit(__doc__)
