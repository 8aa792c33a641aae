"""Compare two versions of a PyTorch trainer update by update, or set two archived builds side by side.

With a command after --, both versions are trained. A and B are then each a git revision, an
environment's folder, a Python, or . for the current folder as it is. Other flags are those of
`traingate run`. With no command, A and B are builds: an id, `latest`, or the path of a summary.json.

  traingate compare HEAD . -- python train.py                   did my edit change the numbers?
  traingate compare .venv-old .venv-new -- python train.py      did the upgrade?
  traingate compare -- python train.py --versus python train.py --compile
  traingate compare --versus-ranks 2 -- python train.py --versus python train.py --tp 2
  traingate compare 41 latest --max-increase step_time=5%       exit with 1 if it got slower
"""

import argparse
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from traingate.archive.comparison import beyond_limit, compare, parse_limit
from traingate.archive.reading import find_build
from traingate.commands import run_command
from traingate.commands.audit_command import add_steps, count, write_suite
from traingate.commands.child import clean_up_on_termination
from traingate.commands.options import settings_from
from traingate.errors import UserError
from traingate.generate.versions import version_named, versions_suite
from traingate.records.secrets import MASK

VERSUS = "--versus"
_NOTICE = "Each version will run twice, for {steps} updates: as it is, and nudged by one unit of rounding."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ranks", type=count, metavar="N", help="how many ranks (default: 1, or the launcher's)"
    )
    parser.add_argument(
        "--versus-ranks",
        type=count,
        metavar="N",
        help="the ranks of the second version (default: as --ranks)",
    )
    add_steps(parser)
    parser.add_argument("--no-dropout", action="store_true", help="switch dropout off in both versions")
    parser.add_argument("--in-place", action="store_true", help="let the trainer write to your real files")
    run_command.add_arguments(parser)
    names = next(action for action in parser._actions if action.dest == "suites")
    names.metavar, names.help = "A B", "the old and the new version, or two builds"
    for flag, verb in (("--max-increase", "rose"), ("--max-decrease", "fell")):
        meaning = (
            f"of two builds: fail if this metric or check's value {verb} by more, as in loss=0.1 or loss=5%%"
        )
        parser.add_argument(flag, action="append", default=[], metavar="NAME=LIMIT", help=meaning)


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    arguments = run_command.parse(parser, argv)
    arguments.typed = shlex.join(["traingate", "compare", *argv])
    return arguments


def main(arguments: argparse.Namespace) -> int:
    names, words = arguments.suites, arguments.trainer_args
    arguments.suites, arguments.trainer_args = [], []
    if arguments.snakemake:
        from traingate.workflow.flags import checked

        checked(arguments.snakemake, arguments.own_flags)  # A misspelt flag would swallow the names.
    settings = settings_from(arguments)
    commands = [words, words]
    if VERSUS in words:
        at = words.index(VERSUS)
        commands, names = [words[:at], words[at + 1 :]], names or [".", "."]
    if len(names) != 2 or (words and not all(commands)) or (arguments.snakemake and not words):
        raise UserError(f"give two builds, or A B -- COMMAND, or -- COMMAND {VERSUS} COMMAND; see --help")
    limits = [parse_limit(text, "lower") for text in arguments.max_increase]
    limits += [parse_limit(text, "higher") for text in arguments.max_decrease]
    if words and limits:
        raise UserError("--max-increase and --max-decrease compare two builds, and take no command")
    if not words:
        archive, results = Path(settings.archive_dir), Path(settings.results)
        first, second = (find_build(archive, name, results=results) for name in names)
        failures = [text for limit in limits for text in beyond_limit(first, second, limit)]
        print(compare(first, second), end="")
        if limits:
            print("", *(f"FAIL  {text}" for text in failures), sep="\n")
            print("FAILED" if failures else "PASSED: every value is within its limit")
        return int(bool(failures))
    if any(MASK in word for word in words):
        raise UserError(f"{MASK} stands for a secret; write that in its place")
    clean_up_on_termination()
    with ExitStack() as stack:
        results = Path(settings.results)
        old, new = (version_named(*side, results, stack) for side in zip(names, commands, strict=True))
        probe = {
            "steps": arguments.steps,
            "dropout": not arguments.no_dropout,
            "in_place": arguments.in_place,
        }
        ranks = arguments.ranks, arguments.versus_ranks or arguments.ranks
        arguments.suites = [str(write_suite("compare", versions_suite(old, new, ranks, probe), results))]
        print(_NOTICE.format(steps=arguments.steps), file=sys.stderr, flush=True)
        has_checkout = any(folder != Path.cwd() for _, folder in (old, new))
        return run_command.main(arguments, arguments.typed if has_checkout else "")
