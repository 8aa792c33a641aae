"""Tries traingate on released frameworks with known silent bugs, and on their fixes, and prints a table.

Each finished build is kept in --work, so a second call goes on where the first stopped.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

HERE = Path(__file__).resolve().parent
PAIRS: dict[str, dict[str, Any]] = YAML(typ="safe").load(HERE / "pairs.yaml")
CACHE = Path.home() / ".cache/traingate-audit"
Result = dict[str, Any]


def environment(packages: str, python: str, cache: Path) -> Path:
    """It borrows PyTorch, so that pip never fetches another build of it."""
    home = cache / packages.replace(" ", "+").replace("==", "-")
    if not (home / "ready").exists():
        subprocess.run([python, "-m", "venv", "--clear", home], check=True)
        borrowed = subprocess.check_output([python, "-c", "import site; print(site.getsitepackages()[0])"])
        (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_bytes(borrowed)
        torch = next(Path(borrowed.decode().strip()).glob("torch-*.dist-info")).stem.replace("-", "==")
        wanted = [torch, *packages.split()]
        subprocess.run([home / "bin/pip", "install", "-q", "--no-compile", *wanted], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def train(pair: dict[str, Any], python: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = [str(python), str((HERE / pair["trainer"]).resolve()), *pair.get("arguments", "").split()]
    resume = [f"--resume-with={pair['resume_with']}"] if "resume_with" in pair else []
    steps = [f"--steps={pair['steps']}"] if "steps" in pair else []
    words = ["audit", "--build=only", f"--ranks={pair['ranks']}", *steps, *resume, "--", *command]
    words += ["--versus", *command[:2], *pair["versus"].split()] if "versus" in pair else []
    if "battery" in pair:
        battery = {"probe": True, "ranks": [pair["ranks"]], **pair["battery"]}
        (folder / "b.yaml").write_text(json.dumps({"run": {"command": command}, "battery": battery}))
        words = ["run", *(f"b_{part}" for part in pair["suites"]), "--build=only"]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    with (folder / "output.txt").open("w") as output:
        program = [sys.executable, "-m", "traingate", *words]
        subprocess.run(program, cwd=folder, env=variables, stdout=output, stderr=subprocess.STDOUT)


def result_of(folder: Path) -> Result | None:
    """A crash is no catch: only a failed check counts, and of those the first."""
    if not (path := folder / "results/only/summary.json").exists():
        return None
    summary = json.loads(path.read_text())
    failed = [
        check | {"by": suite["name"].removeprefix("b_")}
        for suite in summary["suites"]
        for check in suite["checks"]
        if check["verdict"] == "fail"
    ]
    first = min(failed, key=lambda check: check["first_step"] or sys.maxsize, default=None)
    return {"verdict": summary["verdict"], "first": first, "by": sorted({check["by"] for check in failed})}


def table(work: Path) -> Iterator[str]:
    yield "| Bug | Bad → fixed | Caught by | Update, phase | Fixed release | First try |"
    yield "|---" * 6 + "|"
    tried, caught, located, passed, misses = 0, 0, 0, 0, []
    for name, pair in PAIRS.items():
        bad, fixed = result_of(work / name / "bad"), result_of(work / name / "fixed")
        if not (bad and fixed):
            misses.append(f"- {name}: has no result yet; see {work / name}")
            continue
        first = bad["first"] or {}
        is_right = first.get("phase") == pair["phase"]
        tried, caught, located = tried + 1, caught + bool(first), located + is_right
        passed += fixed["verdict"] == "pass"
        old, new = next(
            both
            for both in zip(pair["bad"].split(), pair["fixed"].split(), strict=True)
            if len(set(both)) > 1
        )
        cells = [
            f"[{pair['bug']}]({pair['report']})",
            f"{old.replace('==', ' ')} → {new.partition('==')[2]}",
            ", ".join(bad["by"]) or "**missed**",
            f"{first['first_step']}, {first.get('phase')}" + " (**wrong**)" * (not is_right) if first else "",
            "passes" if fixed["verdict"] == "pass" else f"**{fixed['verdict']}**",
            pair["first_try"],
        ]
        yield f"| {' | '.join(cells)} |"
        if not is_right:
            found = first.get("message", f"the verdict was {bad['verdict']}")
            misses.append(f"- {name}: expected the phase {pair['phase']}; {found}")
    yield f"\nOf {tried} bugs, {caught} are caught, {located} in the right phase; {passed} fixes pass."
    yield from misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help=f"default: all of {', '.join(PAIRS)}")
    parser.add_argument(
        "--python",
        default=os.environ.get("TRAINER_PYTHON"),
        help="one with PyTorch; default: $TRAINER_PYTHON",
    )
    parser.add_argument("--work", type=Path, default=Path("results/releases"), help="default: %(default)s")
    parser.add_argument("--cache", type=Path, default=CACHE, help="for environments")
    parser.add_argument("--again", action="store_true", help="train again what has a result")
    options = parser.parse_args()
    if not options.python or (unknown := set(options.pairs) - PAIRS.keys()):
        parser.error(f"there is no pair {min(unknown)}" if options.python else "give --python")
    for name in options.pairs or PAIRS:
        for side in ("bad", "fixed"):
            folder = options.work.resolve() / name / side
            if options.again or not result_of(folder):
                print(name, side, file=sys.stderr, flush=True)
                train(PAIRS[name], environment(PAIRS[name][side], options.python, options.cache), folder)
    print(*table(options.work), sep="\n")


if __name__ == "__main__":
    main()
