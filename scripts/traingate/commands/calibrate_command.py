"""Repeat healthy runs and propose tolerances, as a diff on standard output. Nothing is changed or archived.

Repeats differ only as far as the suite lets them: use {{ repeat }} as a seed to measure the noise of seeds.
Flags that traingate does not know go to Snakemake, and arguments after -- go to the trainer.

  traingate calibrate my_suite.yaml --repeats 10 | git apply
"""

import argparse
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from traingate.archive.reading import read_judging
from traingate.checks.check import traits_of
from traingate.commands import run_command
from traingate.commands.calibrate import propose
from traingate.commands.child import TRIAL_RUN, call, clean_up_on_termination
from traingate.commands.options import add_selection, settings_from
from traingate.errors import UserError
from traingate.plan.build import make_plan
from traingate.records.build_folder import load_plan
from traingate.records.summary import describe
from traingate.stats.tolerances import FEWEST_REPEATS

parse = run_command.parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument(
        "--repeats", type=int, default=10, metavar="N", help="runs of each case (default: 10)"
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.repeats < FEWEST_REPEATS:
        raise UserError(
            f"--repeats {arguments.repeats}: a spread needs at least {FEWEST_REPEATS}; 10 is better"
        )
    settings = settings_from(arguments)
    usual = make_plan(settings)["suites"]
    useful = [s for s in usual if any(traits_of(c["kind"]).calibrated and not c["skip"] for c in s["checks"])]
    if not useful:
        skips = "".join(f"\n  {suite['name']}: {suite['skip']}" for suite in usual if suite["skip"])
        raise UserError(f"nothing to calibrate: no check with a tolerance to measure would run{skips}")

    build = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    folder = Path(settings.results, ".calibration", build)
    words = [
        *dict.fromkeys(suite["file"] for suite in useful),
        f"--build={build}",
        f"--results={folder.parent}",
    ]
    words += [f"--{key}={value}" for key in ("tier", "site") if (value := getattr(arguments, key))]
    words += [f"--archive-dir={settings.archive_dir}", *(f"--only={case}" for case in settings.only)]
    used = [a for a in arguments.set if not all(a.partition("=")[0] in s["unused_overrides"] for s in useful)]
    words += [f"--set={assignment}" for assignment in [*used, f"repeats={arguments.repeats}"]]
    clean_up_on_termination()
    status = call([*TRIAL_RUN, *words, *arguments.snakemake, "--", *settings.trainer_args], Path.cwd(), 2)
    if status not in (0, 1) or not (folder / "summary.json").exists():
        return status or 1
    summary = read_judging(folder / "summary.json")
    for suite in summary["suites"]:
        for case in (case for case in suite["cases"] if case["status"] not in ("ok", "skipped")):
            which = f"{suite['name']} [{describe(case['params'])}]"
            print(f"traingate: not calibrated: {which} ended as {case['status']}", file=sys.stderr)
            return 1

    proposal = propose(load_plan(folder), {s["name"]: len(s["axes"].get("repeat", [1])) for s in usual})
    print(
        f"\nFrom {arguments.repeats} repeats, for a 1% chance of a false alarm in a build:", file=sys.stderr
    )
    print("".join(f"  {note}\n" for note in proposal.notes), end="", file=sys.stderr, flush=True)
    print("".join(edit.diff() for edit in proposal.edits), end="")
    return int(not proposal.healthy)
