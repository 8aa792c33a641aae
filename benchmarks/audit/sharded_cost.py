"""How the cost of a whole sharded audit grows with the model: split_layers.py on two ranks, for 20 updates.

usage: sharded_cost.py [WIDTH...]    by default those of 10 and 100 million parameters
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from auditing import ROOT, VARIABLES, trainer_python


def measure(width, work):
    trainer = [trainer_python(), ROOT / "benchmarks/audit/split_layers.py", str(width), "1"]
    audit = [
        sys.executable,
        "-m",
        "traingate",
        "audit",
        "--ranks=2",
        "--build=b",
        "--keep-rows",
        "--",
        *trainer,
    ]
    process = subprocess.Popen(audit, cwd=work, env=VARIABLES, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the audit did not pass"
    build, weights = Path(work, "results/b"), 96 * width**2
    case = next(build.rglob("logs/probe")).parents[1]
    journals, replayed = (
        sum(path.stat().st_size for path in (case / part).rglob("*") if path.is_file()) / (4 * weights)
        for part in ("logs/probe", "work/.replay")
    )
    print(
        f"{weights / 1e6:.0f} million: {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"and {usage.ru_maxrss / 1024:.0f} MB in the largest process. Of the weights' size, "
        f"the journals take {journals:.2%}, and what is kept only for the replay {replayed:.2%}.",
        end=" The judge: ",
        flush=True,
    )
    subprocess.run([sys.executable, ROOT / "benchmarks/audit/many_ranks.py", "--judge", build], check=True)


if __name__ == "__main__":
    for width in map(int, sys.argv[1:] or (324, 1024)):
        with tempfile.TemporaryDirectory() as work:
            measure(width, work)
