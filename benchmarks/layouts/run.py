"""Audits the sharded trainers of cases.yaml, and says which came out as expected.

    python benchmarks/layouts/run.py [--deepspeed PYTHON] [PATTERN]

The trainers run in TRAINER_PYTHON. Those that need DeepSpeed run only if you name a Python that has it.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent


def audit(case: dict, python: str) -> subprocess.CompletedProcess:
    script, *flags = shlex.split(case["command"])
    command = [python, str(HERE / script), *flags]
    if "versus" in case:
        command += ["--versus", *command, *shlex.split(case["versus"])]
    with tempfile.TemporaryDirectory() as folder:
        words = ["traingate", "audit", "--steps=6", f"--ranks={case['ranks']}", "--", *command]
        return subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)


def outcome(case: dict, done: subprocess.CompletedProcess) -> str:
    if done.returncode == 0:
        return "missed" if "phases" in case else "passed"
    finding = re.search(r"update \d+, (\w+): (.*)", done.stdout)
    if not finding:
        return "not judged"
    if "phases" not in case:
        return "false alarm"
    return (
        "located"
        if finding[1] in case["phases"] and re.search(case.get("names", ""), finding[2])
        else "caught"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--deepspeed")
    args = parser.parse_args()
    wrong = 0
    for case in yaml.safe_load((HERE / "cases.yaml").read_text()):
        python = args.deepspeed if "needs" in case else os.environ.get("TRAINER_PYTHON", sys.executable)
        if python and re.search(args.pattern, case["command"]):
            done = audit(case, python)
            result = outcome(case, done)
            wrong += result not in ("passed", "located")
            print(f"== {result}: {case['command']}\n{done.stdout}{done.stderr}", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
