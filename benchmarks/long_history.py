"""Time and memory that a build spends on history, after 52 and after 520 builds of 720 cases.

Exits with 1 if ten times the builds cost more than twelve times the time.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from history.builds import build, suite
from traingate.archive.durations import case_seconds
from traingate.archive.history import add_history
from traingate.archive.lookback import Lookback
from traingate.archive.past import read_past
from traingate.archive.store import store

AXES = {"batch": list(range(60)), "procs": list(range(6)), "model": ["partitioned", "distributed"]}
METRICS = ("loss", "accuracy", "grad_norm", "step_time", "memory")
SETTINGS = {"checks": [{"kind": "history", "name": "c", "metric": "loss"}]}


def made_up(number):
    """Twelve cases have failed ever since the second build, so that history must look all the way back."""
    rng = random.Random(number)
    own = suite(axes=AXES, kind="history", settings=SETTINGS)
    for case, check in zip(own["cases"], own["checks"], strict=True):
        case["values"] = {metric: rng.gauss(100, 1) for metric in METRICS}
        case["commands"] = [["/opt/trainer/bin/train", *(f"--option_{n}=value" for n in range(8))]]
        check.update(value=case["values"]["loss"], message="100.1, against 100 ± 1 in 52 earlier builds")
        if number and not case["params"]["batch"]:
            check.update(verdict="fail", since="b1", last_good="b0")
    return build(number, own, verdict="fail" if number else "pass")


def measure(archive, number):
    summary = made_up(number)

    def past():
        values = read_past(
            Lookback(archive, "local", "quick", summary["started"], ["s"], AXES, SETTINGS)
        ).values
        for check in summary["suites"][0]["checks"]:
            assert len(values("c", "loss", check["params"])) == 52

    seconds = {}
    for name, work in {
        "durations": lambda: case_seconds(archive, "local"),
        "news and trends": lambda: add_history(summary, archive),
        "values for history checks": past,
    }.items():
        start = time.process_time()
        work()
        seconds[name] = round(time.process_time() - start, 2)
    assert [summary["suites"][0]["checks"][0][key] for key in ("since", "last_good")] == ["b1", "b0"]
    print(
        json.dumps({"CPU seconds": seconds, "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024})
    )


def main():
    totals = {}
    with tempfile.TemporaryDirectory() as archive:
        for number in range(520):
            store(Path(archive), made_up(number))
            if (count := number + 1) in (52, 520):
                figures = subprocess.check_output([sys.executable, __file__, archive, str(count)], text=True)
                totals[count] = sum(json.loads(figures)["CPU seconds"].values())
                size = sum(path.stat().st_size for path in Path(archive).rglob("*.json")) / 1e6
                print(f"{count} builds, {size:.0f} MB on disk: {figures}", end="", flush=True)
    print(f"ratio {totals[520] / totals[52]:.2f} (at most 12)")
    return int(totals[520] > 12 * totals[52])


if __name__ == "__main__":
    sys.exit(measure(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else main())
