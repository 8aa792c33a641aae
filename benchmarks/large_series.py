"""Processor time and memory of `traingate report` on long runs, many ranks and many cases.

usage: python benchmarks/large_series.py [--against CHECKOUT] [long] [wide] [agree]

Each build really runs first, untimed. The report then extracts, checks, archives and writes everything.
With --against, the long logs are also judged by the program in another checkout.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LINE = 'printf "step=%d loss=%.6f grad_norm=%.4f time=%.4f\\n", i, 9 / sqrt(i), 1 + i % 97 / 99, i % 89 / 999'
LONG = f"""
matrix: {{side: [a, b]}}
run: {{pack: 2, command: [awk, -v, "side={{{{ side }}}}", 'BEGIN {{for (i = 1; i <= 1000000; i++) {LINE}}}']}}
metrics: [{{format: key_value, expect: {{steps: 1000000}}}}]
checks:
  - {{kind: parity, metric: loss, reference: {{side: a}}, abs_tol: 0.001}}
  - {{kind: parity, metric: grad_norm, reference: {{side: a}}, rel_tol: 0.001}}
  - {{kind: bounds, metric: time, reduce: median, max: 1}}
"""
# One process writes every rank's file.
WIDE = """
matrix: {files: [1, 1024]}
run:
  pack: 2
  command: [awk, -v, "n={{ files }}", 'BEGIN {for (r = 0; r < n; r++) {file = r ".log";
    for (i = 1; i <= 10000; i++) printf "step=%d loss=%.6f\\n", i, 9 / sqrt(i) + r % 7 / 1e6 > file;
    close(file)}}']
metrics: [{format: key_value, file: "{rank}.log", expect: {steps: 10000, ranks: "{{ files }}"}}]
checks:
  - {kind: parity, metric: loss, reference: {files: 1}, abs_tol: 0.001}
  - {kind: identical, metric: loss, where: {files: 1024}, abs_tol: 0.001}
  - {kind: bounds, metric: loss, max: 1}
"""
AGREE = """
matrix: {seed: %s}
run: {pack: 500, command: [echo, "accuracy=97.{{ seed }}"]}
checks: [{kind: agree, metric: accuracy, across: seed, abs_tol: 1}]
"""
TRAIN = f"""
import sys, pathlib
sys.path.append({str(Path(__file__).resolve().parents[1] / "tests")!r})
from building import planned, trained
trained(planned(pathlib.Path.cwd(), sys.argv[1], build="b"))
"""


def measure(title, suite, checkout=None, runs=1):
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve() / "scripts")} if checkout else {})
    program, best = [sys.executable, "-m", "traingate"], (float("inf"), 0)
    with tempfile.TemporaryDirectory() as name:
        options = {"cwd": name, "env": environment, "stdout": subprocess.DEVNULL}
        subprocess.run([sys.executable, "-c", TRAIN, suite], check=True, **options)
        for _ in range(runs):
            shutil.rmtree(Path(name, "results/b/suites"), ignore_errors=True)  # or nothing is read again
            usage = os.wait4(subprocess.Popen([*program, "report"], **options).pid, 0)[2]
            best = min(best, (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
        verdict = json.loads(Path(name, "results/b/summary.json").read_text())["verdict"]
    print(f"| {title} | {best[0]:.2f} | {best[1]:.0f} | {verdict} |", flush=True)
    return best[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["long", "wide", "agree"])
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    print("| build | processor seconds | peak MB | verdict |\n|---|---|---|---|")
    if "long" in arguments.parts:
        own = measure("2 logs of 1,000,000 steps and 3 metrics", LONG)
        if arguments.against:
            other = measure("the same, in the other checkout", LONG, arguments.against)
            print(f"share {own / other:.2f} (target: at most 0.25, within 300 MB)")
    if "wide" in arguments.parts:
        measure("1,024 ranks of 10,000 steps (target: within 1 GB)", WIDE)
    if "agree" in arguments.parts:
        base, few, many = (
            measure(f"agree across {n} cases", AGREE % list(range(n)), runs=7) for n in (2, 100, 1000)
        )
        print(f"ratio {(many - base) / (few - base):.1f} without start-up (target: at most 12)")
