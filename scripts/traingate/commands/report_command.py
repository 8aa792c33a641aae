"""Judge a build and write its report from whatever exists. Nothing is trained.

It goes by the build's frozen plan. To apply a changed suite, use `traingate run --build ID`.
"""

import argparse
from pathlib import Path

from traingate.commands.options import settings_from
from traingate.errors import UserError, did_you_mean
from traingate.report.terminal import print_verdict
from traingate.workflow.claims import is_running, read_claims
from traingate.workflow.steps import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="BUILD", help="an id or a folder (default: latest)")
    parser.add_argument("--build", metavar="ID", help="the same, as `run` spells it")
    parser.add_argument("--results", metavar="DIR", help="where builds are (default: results)")


def main(arguments: argparse.Namespace) -> int:
    results = Path(settings_from(arguments).results)
    name = arguments.id or arguments.build or "latest"
    folder = next((path for path in (results / name, Path(name)) if path.is_dir()), None)
    if folder is None:
        builds = (plan.parent.name for plan in results.glob("*/plan.json"))
        raise UserError(f"no build {name!r} in {results}{did_you_mean(name, builds)}")
    folder = folder.resolve()
    if (cause := folder / "startup_error.txt").exists() and not (folder / "plan.json").exists():
        raise UserError(f"{folder}: this build did not start: {cause.read_text().strip()}")
    if any(c["build"] == folder.name and is_running(folder.parent, c) for c in read_claims(folder.parent)):
        raise UserError(f"the build {folder.name} is still running; it writes its own report when it ends")
    summary = finish(folder, "")
    print_verdict(summary, folder / "report.html")
    return 0 if summary["verdict"] == "pass" else 1
