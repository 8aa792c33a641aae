"""CPU seconds and peak memory of every command and Python call, on a small and on a large input.

usage: python benchmarks/interfaces.py [--work FOLDER] [PART ...]

The time is that of all processes, start-up included; the memory is that of the largest. Trainers are awk
scripts, but for the part `trainer`, which needs a Python with PyTorch in TRAINER_PYTHON.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
Timed = Iterator[
    tuple[str, str | list[str], int]
]  # a title, the command, and the status that it must end with

MATRIX = """
matrix: {seed: %s, procs: [1, 2, 3, 4, 5, 6]}
run:
  pack: %d
  command: [awk, -v, "seed={{ seed }}", -v, "procs={{ procs }}", 'BEGIN {srand(); for (i = 1; i <= 100; i++)
    print "step=" i, "loss=" (2 + seed / 1000) / i + (procs > 3 && i > 40) * ENVIRON["FAULT"],
      "time=" 1 + rand() / 99}']
metrics: [{format: key_value, expect: {steps: 100}}]
export: {metric: loss, columns: [{procs: 1}, {procs: 2}]}
checks:
  - {kind: parity, metric: loss, reference: {procs: 1}, abs_tol: 0.001}
  - {kind: history, metric: time, reduce: median, better: lower, rel_tol: 0.1}
  - {kind: expected, metric: loss, table: expected.csv, better: lower, rel_tol: 0.1}
"""
NOISE = "[2025-03-01 10:00:07,%d] [INFO] [loader.py:212] prefetched shard %d of the dataset in %d ms\n"
MEGATRON = (
    " iteration %8d/ %d | elapsed time per iteration (ms): 1354.9 | learning rate: 3.750E-05 |"
    " lm loss: %.6E | loss scale: 1.0 | grad norm: 0.512 | number of nan iterations:   0 |\n"
)
WIDE = """
matrix: {files: [1, %d]}
run:
  pack: 2
  command: [awk, -v, "n={{ files }}", 'BEGIN {for (r = 0; r < n; r++) {file = r ".log";
    for (i = 1; i <= 1000; i++) print "step=" i, "loss=" 9 / sqrt(i) > file; close(file)}}']
metrics: [{format: key_value, file: "{rank}.log", expect: {steps: 1000, ranks: "{{ files }}"}}]
checks: [{kind: parity, metric: loss, reference: {files: 1}, abs_tol: 0.001}]
"""
WEIGHTS = "import numpy as n; [n.savez(f'w{r}.npz', w=n.full(%d, 1 + r / 1e6, 'f4')) for r in (0, 1)]"


def python(code: str) -> list[str]:
    return [sys.executable, "-c", f"import traingate; {code}"]


def load(path: str) -> list[str]:
    return python(f"t = traingate.load({path!r}); t.cases, t.checks, t.metrics, t.ranks, t.errors")


def fixed(large: bool) -> Timed:
    """Commands that have no input."""
    if not large:
        yield from (("--help", "--help", 0), ("schema", "schema", 0), ("init", "init gate", 0))


def cases(large: bool) -> Timed:
    """6 cases and 4 earlier builds, or 1,200 cases and three years of weekly builds. Snakemake runs both."""
    seeds, weeks = (200, 156) if large else (1, 4)
    Path("s.yaml").write_text(MATRIX % (list(range(seeds)), min(300, 3 * seeds)))
    yield "run, the first", "run s.yaml --build first", 1
    yield "accept", "accept --reason first", 0
    yield "run --build latest", "run s.yaml --build first", 0
    subprocess.run([sys.executable, __file__, "--weeks", str(weeks)], check=True)
    yield "plan", "plan s.yaml", 0
    yield "doctor", "doctor s.yaml --scheduler local", 0
    os.environ["FAULT"] = "1"
    yield "run, half fails", "run s.yaml --build second", 1
    del os.environ["FAULT"]
    yield "report", "report", 1
    yield "compare of builds", "compare first second --max-increase loss=5%", 1
    yield "load of a build", load("results/latest"), 0
    yield "load of the archive", load("archive"), 0
    yield (
        "calibrate",
        "calibrate s.yaml --repeats 3 --set " + shlex.quote(f"seed={list(range(seeds // 3 + 1))}"),
        0,
    )
    Path("old.txt").write_text("".join(f"{week}, 0.02, 0.02\n" for week in range(weeks)))
    yield "import", "import old.txt s.yaml", 0


def backdate(weeks: int) -> None:
    """Archives the latest build once for each earlier week. It has a process of its own, since a child's
    peak memory starts at that of its parent."""
    from traingate.archive.store import store

    summary, chance = json.loads(Path("results/latest/summary.json").read_text()), random.Random(0)
    now = datetime.fromisoformat(summary["started"])
    for week in range(weeks, 0, -1):
        for check in summary["suites"][0]["checks"]:
            if check["kind"] == "history":
                check["value"] = chance.gauss(1.005, 0.001)
        then = (now - timedelta(weeks=week)).isoformat()
        store(Path("archive"), summary | {"build": f"week{week}", "started": then, "judged": then})


def logs(large: bool) -> Timed:
    """100 steps; or 200 MB with metrics on 1% of the lines, a million steps, and 1,024 ranks."""
    steps = 21_000 if large else 100
    with open("sparse.log", "w") as log:
        for step in range(1, steps + 1):
            log.write(NOISE % (step, step, step % 97) * 99 * large + MEGATRON % (step, steps, 9 / step**0.5))
    with open("dense.log", "w") as log:
        for step in range(1, 1 + (10**6 if large else 100)):
            log.write(f"step={step} loss={9 / step**0.5:.6f} grad_norm={1 + step % 97 / 99:.4f}\n")
    for name, metric in ("sparse", "lm_loss"), ("dense", "loss"):
        yield f"extract, {name} log", f"extract {name}.log", 0
        checks = [{"kind": "bounds", "metric": metric, "max": 1}]
        suite = {"run": {"command": ["cat", os.path.abspath(f"{name}.log")]}, "checks": checks}
        Path(f"{name}.yaml").write_text(json.dumps(suite))
        yield f"run, {name} log", f"run {name}.yaml --build {name}", 0
    yield "load of the dense log", load("results/dense"), 0
    Path("wide.yaml").write_text(WIDE % (1024 if large else 2))
    yield "run, a log for each rank", "run wide.yaml --build wide", 0


def weights(large: bool) -> Timed:
    """Two files of 4 kB, or of 400 MB."""
    command = [sys.executable, "-c", WEIGHTS % (10**8 if large else 1000)]
    checks = [{"kind": "identical", "file": "w*.npz", "abs_tol": 0.001}]
    Path("s.yaml").write_text(json.dumps({"run": {"command": command}, "checks": checks}))
    yield "run, weight files", "run s.yaml", 0


def changes(large: bool) -> Timed:
    """20 builds of one series, or 1,000 builds of 200."""
    builds, series, chance = *((1000, 200) if large else (20, 1)), random.Random(0)
    rows = [["build", *(f"m{n}" for n in range(series))]]
    rows += [[f"b{b}", *(f"{chance.gauss(b // 300, 0.2):.4f}" for _ in range(series))] for b in range(builds)]
    Path("history.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    yield "changes", "changes history.csv", 0


def bisect(large: bool) -> Timed:
    """4 commits, or 1,000."""
    count = 1000 if large else 4
    suite = "{run: {command: [sh, t.sh], cwd: .}, checks: [{kind: bounds, metric: loss, max: 5}]}"
    commits = ""
    for number in range(count):
        files = {"s.yaml": suite, "t.sh": f"echo step=1 loss={9 if number > count * 0.6 else 1} # {number}"}
        commits += f"commit refs/heads/main\ncommitter a <a@example.org> {number} +0000\ndata 0\n"
        commits += "".join(f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())
    script = "git init -qb main && git fast-import --quiet && git reset -q --hard"
    subprocess.run(script, shell=True, input=commits, text=True, check=True)
    measure("run s.yaml", 1)
    yield "bisect", f"bisect HEAD~{count - 1} HEAD", 0


def trainer(large: bool) -> Timed:
    """examples/audit/train.py. The time of PyTorch's start is most of it."""
    if not large:
        command = [os.environ["TRAINER_PYTHON"], str(ROOT / "examples/audit/train.py"), "--mended"]
        yield "audit", f"audit -- {shlex.join(command)}", 0
        yield "traingate.audit", python(f"assert traingate.audit({command})"), 0
        yield (
            "compare of trainers",
            f"compare -- {shlex.join([*command, '--versus', *command, '--again'])}",
            0,
        )
        yield "traingate.compare", python(f"assert traingate.compare({command}, {[*command, '--again']})"), 0


def measure(command: str | list[str], status: int) -> str:
    words = (
        [sys.executable, "-m", "traingate", *shlex.split(command)] if isinstance(command, str) else command
    )
    with open("output.txt", "w") as output:
        _, ending, usage = os.wait4(subprocess.Popen(words, stdout=output, stderr=output).pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"{command} did not end with {status}:\n{Path('output.txt').read_text()[-3000:]}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parts = {part.__name__: part for part in (fixed, cases, logs, weights, changes, bisect, trainer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=parts, help=", ".join(parts))
    parser.add_argument("--work", type=Path, help="keep the inputs in this new folder")
    parser.add_argument("--weeks", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.weeks:
        backdate(given.weeks)
        return
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(given.work or scratch).absolute()
        for name in given.parts:
            for size in "small", "large":
                (work / name / size).mkdir(parents=True)
                os.chdir(work / name / size)
                for title, command, status in parts[name](size == "large"):
                    print(f"{size}  {title:28}{measure(command, status)}", flush=True)


if __name__ == "__main__":
    main()
