"""What the probe adds to a step, and what an audit costs against one plain run.

usage: python benchmarks/audit/cost.py step
       python benchmarks/audit/cost.py audit SCRIPT [ARGUMENTS THAT END IT AFTER ABOUT 20 UPDATES]

For `step`, a plain and a probed trainer run side by side, so that both meet the same load.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from auditing import VARIABLES, audit, trainer_python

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
    assert not any(rank.wait() for rank in [subprocess.Popen(command, env=env, **quiet) for env in variants])


def passing_audit(command):
    assert audit(command)["verdict"] == "pass"


def timed(work, command):
    began = time.monotonic()
    work(command)
    return time.monotonic() - began


def cost_of_an_audit(command):
    seconds = [[timed(work, command) for work in (plain_run, passing_audit)] for _ in range(3)]
    plain, audited = map(median, zip(*seconds, strict=True))
    print(f"on 2 ranks: a plain run {plain:.1f} s, an audit {audited:.1f} s ({audited / plain:.1f} times)")


if __name__ == "__main__":
    if sys.argv[1:] == ["step"]:
        cost_of_a_step(trainer_python())
    elif sys.argv[1:2] == ["audit"] and sys.argv[2:]:
        cost_of_an_audit([trainer_python(), Path(sys.argv[2]).resolve(), *sys.argv[3:]])
    else:
        sys.exit(__doc__)
