"""Run suites, judge them and write the report.

Other flags go to Snakemake, such as -c4, -n or --profile slurm; put suites before them.
Arguments after -- go to the trainer.

  traingate run                                   the quick tier of config/suites
  traingate run my_suite.yaml --set run.timeout=5m
  traingate run --tier weekly --profile slurm
  traingate run --build latest                    judge again; train only what is missing or changed
"""

import argparse

from traingate.commands.options import add_selection, settings_from, split_trainer_args
from traingate.errors import UserError, flags_of
from traingate.workflow import flags
from traingate.workflow.startup import report_failed_start, reporting_failure, results_of
from traingate.workflow.supervisor import on_stop_signals

_TAKE_A_FILE = ("config", "configfile", "configfiles", "profile")  # the ends of such flags of Snakemake


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--build", metavar="ID", help="name the build; an existing id, or latest, resumes it")
    parser.add_argument(
        "--rerun-failed", action="store_true", help="with --build: train the failed cases again"
    )
    parser.add_argument("--deadline", metavar="TIME", help="stop the whole build after this long, such as 6h")
    parser.add_argument(
        "--exclude-nodes",
        action="extend",
        type=lambda text: text.replace(",", " ").split(),
        metavar="N1,N2",
        help="run no case on these nodes",
    )


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    argv, trainer_args = split_trainer_args(argv)
    own: list[str] = []
    foreign: list[str] = []
    own_flags = flags_of(parser)
    words = own
    for word in argv:
        if word.startswith("-"):
            words = own if word.partition("=")[0] in own_flags else foreign
        # A suite file is ours wherever it stands, unless Snakemake's flag before it takes a file.
        is_suite = word.endswith((".yaml", ".yml")) and not "".join(foreign[-1:]).endswith(_TAKE_A_FILE)
        (own if is_suite and "=" not in word else words).append(word)
    arguments = parser.parse_intermixed_args(own)
    arguments.trainer_args, arguments.snakemake = trainer_args, foreign
    arguments.own_flags = sorted(own_flags)
    return arguments


def main(arguments: argparse.Namespace, rerun: str = "") -> int:
    from traingate.archive.durations import case_seconds
    from traingate.plan.build import make_plan
    from traingate.workflow.run import run

    with on_stop_signals(_interrupt):
        given = _snakemakes_flags(arguments)
        with reporting_failure(vars(arguments), lambda: flags.only_looks(given)):
            plan = make_plan(settings_from(arguments), case_seconds)
        if rerun:
            plan["rerun"] = rerun
        return run(plan, arguments.snakemake, given)


def _snakemakes_flags(arguments: argparse.Namespace) -> argparse.Namespace | None:
    try:
        return flags.checked(arguments.snakemake, getattr(arguments, "own_flags", []))
    except UserError as error:
        # No build is made, but CI must not publish the last one's green report.
        if ((results := results_of(vars(arguments))) / "latest").exists():
            report_failed_start(results, "", str(error))
        raise


def _interrupt(reason: str) -> None:
    raise KeyboardInterrupt(reason)
