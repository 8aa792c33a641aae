"""Runs the shipped battery on every fault in examples/faults and on healthy builds, and prints a table.

Each finished build is kept in --work, so a second call goes on where the first stopped.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
OPTIMIZERS = ("sgd", "adam")
HEALTHY_BUILDS = 30
Result = dict[str, Any]

# The right hint for each fault (model-labelled).
FAULTS = {
    "SummedGradients": "gradient scale",
    "WrongGroupSize": "gradient scale",
    "UndividedLoss": "accumulation",
    "MeanOfMeans": "accumulation",
    "DroppedMicroBatches": "accumulation",
    "NoAllReduce": "synchronisation",
    "NoBroadcast": "initial weights",
    "SameRowsOnEveryRank": "rows, initial weights, dropout or loss weighting",
    "SameShuffle": "shuffling",
    "UnevenShardsWeighAlike": "uneven shards",
    "ClipByShard": "gradient reduction or clipping",
    "ClipOnOneRank": "unequal updates",
    "HalfPrecisionReduction": "precision",
    "ScheduleTooFast": "weight update",
    "OptimizerStateLost": "optimizer or scheduler state",
    "ScheduleRestarts": "optimizer or scheduler state",
    "DataPositionLost": "data position or weights",
    "PaddingCounted": "evaluation",
    "OneRanksLoss": "logging",
    "FlooredCount": "evaluation",
    "StaleWeights": "weight update",
    "ExtraBatchHangs": "hang",
    "ReduceEveryMicroBatch": "extra communication",
    "MemoryLeak": "memory leak",
}
VARIANTS = {
    "SyncStopsLate": "synchronisation",
    "RateRestoredOnOneRank": "restored state",
    "ScheduleFreezes": "optimizer or scheduler state",
    "ShuffleStateLost": "shuffle state",
    "OneRanksAccuracy": "evaluation",
}


def planned_builds() -> Iterator[tuple[str, str, str, int]]:
    """Name, fault, optimizer and seed."""
    for optimizer in OPTIMIZERS:
        for fault in FAULTS | VARIANTS:
            yield f"{fault}-{optimizer}", fault, optimizer, 1
    for seed in range(1, HEALTHY_BUILDS + 1):
        yield f"healthy-{seed}", "none", OPTIMIZERS[seed % 2], seed


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loop = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
    processes = [subprocess.Popen([sys.executable, "-c", loop]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def run_build(work: Path, name: str, fault: str, optimizer: str, seed: int) -> Result:
    folder = work / "results" / name
    shutil.rmtree(folder, ignore_errors=True)
    settings = {
        "trainer": json.dumps([str(ROOT / "examples/faults/train.py"), fault]),
        "optimizer": optimizer,
        "battery.seed": seed,
    }
    command = [sys.executable, "-m", "traingate", "run", ROOT / "config/suites/battery.yaml", "--tier=weekly"]
    command += [f"--build={name}", *(f"--set={key}={value}" for key, value in settings.items())]
    loaded, started = fault == "none" and seed % 5 == 0, time.monotonic()
    with busy_loops(2 * (os.cpu_count() or 1) if loaded else 0):
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if not (folder / "summary.json").exists():
        sys.exit(f"{name} left no summary:\n{done.stdout}{done.stderr}")
    summary = json.loads((folder / "summary.json").read_text())
    measured = {"seconds": time.monotonic() - started, "loaded": loaded, "load": os.getloadavg()[0]}
    return judged(summary) | older_rules(summary, folder / "metrics.csv") | measured


def judged(summary: Result) -> Result:
    """A crash is not a catch: only failed checks and timeouts count."""
    checks = [check for suite in summary["suites"] for check in suite["checks"]]
    failed = [check for check in checks if check["verdict"] == "fail"]
    hung = any(case["status"] == "timeout" for suite in summary["suites"] for case in suite["cases"])
    stepped = [check for check in failed if not check["name"].startswith(("step_time", "test_"))]
    hints = Counter(check["hint"].partition(":")[0] for check in checks if "hint" in check)
    used: dict[str, float] = defaultdict(float)
    for check in checks:
        used[check["name"]] = max(used[check["name"]], check.get("used") or 0)
    return {
        "verdict": summary["verdict"],
        "caught_by": [*dict.fromkeys(check["name"] for check in failed), *(["timeout"] if hung else [])],
        "first_step": min(filter(None, (check["first_step"] for check in stepped)), default=None),
        "hint": hints.most_common(1)[0][0] if hints else "",
        "used": used,
    }


def older_rules(summary: Result, metrics: Path) -> Result:
    """What final accuracy within 5%, and ten losses within 1e-3, say about the same runs."""
    runs: dict[tuple[str, str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with metrics.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["metric"] in ("loss", "test_accuracy"):
                runs[row["suite"], row["case"], row["stage"]][row["step"]].append(float(row["value"]))
    suites = {suite["name"]: suite["cases"] for suite in summary["suites"]}
    single, *others = (runs["battery_parity", case["id"], "main"] for case in suites["battery_parity"])
    resumed = suites["battery_resume"][0]["id"]
    pairs = [(run, single) for run in others]
    pairs.append((runs["battery_resume", resumed, "after"], runs["battery_resume", resumed, "straight"]))

    def values(step: str) -> list[tuple[float, float]]:
        return [(fmean(run[step]), fmean(other[step])) for run, other in pairs if run[step] and other[step]]

    return {
        "five_percent": any(not abs(a - b) <= 0.05 * min(a, b) for a, b in values("")),
        "ten_steps": any(not abs(a - b) <= 1e-3 for step in range(1, 11) for a, b in values(str(step))),
    }


def table(results: dict[str, Result]) -> Iterator[str]:
    def cell(values: list[str]) -> str:
        return " / ".join(values if len(set(values)) > 1 else values[:1])

    def yes(value: object) -> str:
        return "yes" if value else "no"

    yield "Where SGD and Adam differ, a cell reads SGD / Adam.\n"
    yield "| Fault | Caught | By | First step | Commonest hint | Right | 5% rule | Ten steps |"
    yield "|---" * 8 + "|"
    for fault, right in (FAULTS | VARIANTS).items():
        builds = [results[name] for optimizer in OPTIMIZERS if (name := f"{fault}-{optimizer}") in results]
        rows = [
            (
                yes(build["caught_by"]),
                ", ".join(build["caught_by"]),
                str(build["first_step"] or ""),
                build["hint"],
                yes(build["hint"] == right),
                yes(build["five_percent"]),
                yes(build["ten_steps"]),
            )
            for build in builds
        ]
        if rows:
            label = f"{fault} (variant)" if fault in VARIANTS else fault
            yield f"| {label} | {' | '.join(cell(list(column)) for column in zip(*rows, strict=True))} |"
    yield ""
    for optimizer in OPTIMIZERS:
        done = {fault: results[name] for fault in FAULTS if (name := f"{fault}-{optimizer}") in results}
        caught, five, ten = (
            sum(bool(build[key]) for build in done.values())
            for key in ("caught_by", "five_percent", "ten_steps")
        )
        right = sum(build["hint"] == FAULTS[fault] for fault, build in done.items())
        yield (
            f"- {optimizer}, of {len(done)} faults (variants aside): the battery caught {caught}, "
            f"with the right hint for {right}; the 5% rule caught {five}, and ten-step parity {ten}."
        )
    if healthy := [build for name, build in results.items() if name.startswith("healthy")]:
        alarms = sum(build["verdict"] != "pass" for build in healthy)
        nearest = max((share, name) for build in healthy for name, share in build["used"].items())
        yield (
            f"- Healthy builds: {alarms} alarms in {len(healthy)}, "
            f"{sum(build['loaded'] for build in healthy)} of them beside two busy loops for each core. The "
            f"nearest comparison, {nearest[1]}, used {nearest[0]:.0%} of its tolerance."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("results/faults"), help="default: %(default)s")
    parser.add_argument("--builds", type=int, help="run at most this many more builds")
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    missing = [build for build in planned_builds() if not (work / f"{build[0]}.json").exists()]
    for build in missing[: options.builds]:
        print(build[0], file=sys.stderr)
        (work / f"{build[0]}.json").write_text(json.dumps(run_build(work, *build)))
    print(*table({path.stem: json.loads(path.read_text()) for path in work.glob("*.json")}), sep="\n")


if __name__ == "__main__":
    main()
