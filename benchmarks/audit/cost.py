"""What the probe adds to a step, and what an audit costs against one plain run.

usage: python benchmarks/audit/cost.py step
       python benchmarks/audit/cost.py audit [FLAGS OF THE AUDIT] SCRIPT [ARGUMENTS FOR ABOUT 20 UPDATES]

All times are CPU time. For `step`, the probe's own is timed inside the trainer, since on a busy machine
two steps differ by more than the probe costs.
"""

import json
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

STEPS, WARM_UP = 10, 3  # The probe records more in the first three.
ONE_THREAD = VARIABLES | {"OMP_NUM_THREADS": "1"}


def cost_of_a_step(python):
    command = [python, Path(__file__).with_name("thirty_million.py")]
    probe = {"enabled": True, "steps": None, "dropout": True, "perturb": False, "reference": False}
    with tempfile.TemporaryDirectory() as work:
        env = ONE_THREAD | probe_variables(probe, work, "main", {"PYTHONPATH": ""})
        lines = subprocess.check_output([*command, str(STEPS)], env=env).splitlines()
        journal = (probe_folder(work, "main") / "rank0.jsonl").read_text()
    steps = [json.loads(line) for line in lines[WARM_UP:]]
    for entry in steps[0][1]:
        print(f"{median(own[entry] for _, own in steps) * 1000:6.1f} ms in {entry}")
    probed = [sum(own.values()) for _, own in steps]
    plain = [whole - own for (whole, _), own in zip(steps, probed, strict=True)]
    share = median(own / rest for own, rest in zip(probed, plain, strict=True))
    size = len(journal) / journal.count('"record":"step"') / 1000
    print(f"a step: {median(plain):.2f} s, and {share:.1%} more in the probe; {size:.0f} kB")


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
