"""Audits public trainers on two ranks, healthy and with one planted fault each, and prints a table.

Trainers that no package holds are read from your own checkouts in --sources; trainers.yaml names each commit.
Each finished audit is kept in --work, so a second call goes on where the first stopped.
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
ENVIRONMENTS, TRAINERS, VARIANTS = YAML(typ="safe").load(HERE / "trainers.yaml").values()
VARIANTS = {name: TRAINERS[own["like"]] | own for name, own in VARIANTS.items()}
ALL = TRAINERS | VARIANTS
SIDES = ("healthy", "planted")
Trainer = dict[str, Any]


def environment(name: str, python: str, cache: Path) -> Path:
    """It borrows PyTorch, so that pip never fetches another build of it."""
    home, wanted = cache / f"public-{name}", ENVIRONMENTS[name]
    if not (home / "ready").exists() or (home / "ready").read_text() != repr(wanted):
        subprocess.run([python, "-m", "venv", "--without-pip", home], check=True)
        borrowed = subprocess.check_output([python, "-c", "import site; print(site.getsitepackages()[0])"])
        (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_bytes(borrowed)
        torch = next(Path(borrowed.decode().strip()).glob("torch-*.dist-info")).stem.replace("-", "==")
        install = [home / "bin/python", "-m", "pip", "install", "-q", "--no-compile"]
        subprocess.run([*install, torch, *wanted["packages"].split()], check=True)
        if "without_dependencies" in wanted:
            subprocess.run([*install, "--no-deps", *wanted["without_dependencies"].split()], check=True)
        (home / "ready").write_text(repr(wanted))
    return home / "bin/python"


def copy_source(trainer: Trainer, sources: Path, folder: Path) -> None:
    repository, commit, *paths = trainer["from"]
    checkout = sources / repository.partition("/")[2]
    head = subprocess.run(["git", "-C", checkout, "rev-parse", "HEAD"], capture_output=True, text=True)
    if head.stdout.strip() != commit:
        sys.exit(f"{checkout} must be a checkout of {repository} at {commit}")
    for path in paths:
        (shutil.copytree if (checkout / path).is_dir() else shutil.copy)(checkout / path, folder / path)


def command(trainer: Trainer, python: Path, words: str, *changes: str) -> list[str]:
    script, *arguments = words.split()
    variables = [f"{name}={value}" for name, value in trainer.get("variables", {}).items()]
    script = str(HERE / script) if (HERE / script).exists() else script
    return [str(python), str(HERE / "start.py"), ",".join(changes), *variables, script, *arguments]


def prepare(trainer: Trainer, python: Path, sources: Path, folder: Path) -> None:
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if "from" in trainer:
            copy_source(trainer, sources, folder)
        if "inputs" in trainer:
            subprocess.run([python, HERE / "inputs.py", trainer["inputs"]], cwd=folder, check=True)
        if "first" in trainer:
            subprocess.run(command(trainer, python, trainer["first"]), cwd=folder, check=True)
        (folder / "ready").touch()


def audited_command(trainer: Trainer, python: Path, side: str) -> list[str]:
    planted = side == "planted"
    flag = trainer.get("fault_flag" if planted else "healthy_flag", "")
    changes = trainer.get("changes", []) + ([trainer["fault"]] if planted and "fault" in trainer else [])
    return command(trainer, python, f"{trainer['run']} {trainer.get('more', '')} {flag}", *changes)


def audit(words: list[str], ranks: int, prepared: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(prepared, folder)
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with (folder / "output.txt").open("w") as output:
        program = [
            sys.executable,
            "-m",
            "traingate",
            "audit",
            "--build=only",
            f"--ranks={ranks}",
            "--",
            *words,
        ]
        subprocess.run(program, cwd=folder, env=variables, stdout=output, stderr=subprocess.STDOUT)


def result_of(folder: Path) -> dict[str, Any] | None:
    """A crash is no catch: only a failed check counts, and of those the first."""
    if not (path := folder / "results/only/summary.json").exists():
        return None
    summary = json.loads(path.read_text())
    failed = [check for check in summary["suites"][0]["checks"] if check["verdict"] == "fail"]
    first = min(failed, key=lambda check: check["first_step"] or sys.maxsize, default=None)
    return {"passed": summary["verdict"] == "pass", "finding": first}


def verdict_of(healthy: dict[str, Any] | None) -> str:
    if not healthy:
        return "not run"
    return "passes" if healthy["passed"] else "**fails**" if healthy["finding"] else "**not judged**"


def place_of(planted: dict[str, Any] | None, phases: list[str]) -> str:
    if not planted:
        return "not run"
    if not (found := planted["finding"]):
        return "**missed**"
    return f"{found['first_step']}, {found['phase']}" + " (**wrong**)" * (found["phase"] not in phases)


def tables(work: Path) -> Iterator[str]:
    yield "| Trainer | First try | Today | Planted fault | Found at update, phase |"
    yield "|---" * 5 + "|"
    for name, trainer in TRAINERS.items():
        healthy, planted = (result_of(work / name / side) for side in SIDES)
        cells = [trainer["title"], trainer["first_try"], verdict_of(healthy), trainer["planted"]]
        yield f"| {' | '.join(cells)} | {place_of(planted, trainer['phases'])} |"
    yield "\n| Variant | First try | Today |"
    yield "|---" * 3 + "|"
    for name, variant in VARIANTS.items():
        today = verdict_of(result_of(work / name / "healthy"))
        yield f"| {variant['title']} | {variant['first_try']} | {today} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainers", nargs="*", metavar="TRAINER", help=f"default: {', '.join(ALL)}")
    parser.add_argument(
        "--sources", type=Path, required=True, help="a folder of checkouts, named as on GitHub"
    )
    python = os.environ.get("TRAINER_PYTHON")
    parser.add_argument("--python", default=python, help="one with PyTorch; default: $TRAINER_PYTHON")
    parser.add_argument("--work", type=Path, default=Path("results/public"), help="default: %(default)s")
    cache = Path.home() / ".cache/traingate-audit"
    parser.add_argument("--cache", type=Path, default=cache, help="for environments")
    parser.add_argument("--only", choices=SIDES)
    parser.add_argument("--again", action="store_true", help="audit again what has a result")
    options = parser.parse_args()
    if not options.python or (unknown := set(options.trainers) - ALL.keys()):
        parser.error(f"there is no trainer {min(unknown)}" if options.python else "give --python")
    work = options.work.resolve()
    for name in options.trainers or ALL:
        trainer, prepared = ALL[name], work / name / "prepared"
        for side in SIDES if name in TRAINERS else SIDES[:1]:
            if options.only in (None, side) and (options.again or not result_of(work / name / side)):
                print(name, side, file=sys.stderr, flush=True)
                python = environment(trainer.get("environment", "vision"), options.python, options.cache)
                prepare(trainer, python, options.sources, prepared)
                audit(
                    audited_command(trainer, python, side),
                    trainer.get("ranks", 2),
                    prepared,
                    work / name / side,
                )
    print(*tables(work), sep="\n")


if __name__ == "__main__":
    main()
