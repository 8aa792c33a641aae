"""The `traingate` command. A subcommand's module is imported only when it is called."""

import argparse
import importlib
import os
import re
import sys

from traingate.errors import UserError, did_you_mean, flags_of

TYPE_CHECKING = False  # typing would slow the start.
if TYPE_CHECKING:
    from typing import NoReturn

# Each has a module NAME_command here, with add_arguments(parser) and main(arguments) -> exit status.
COMMANDS = {
    "audit": "find the update, phase and tensor of a PyTorch trainer's first fault",
    "init": "make a ready workflow folder",
    "run": "run suites, judge them and write the report",
    "plan": "show the cases and commands that a run would start",
    "report": "judge a build and write its report from whatever exists",
    "doctor": "check that a site can run the suites",
    "extract": "print the metrics that a log or file holds, as CSV",
    "calibrate": "repeat healthy runs and propose tolerances",
    "accept": "make an archived build's values the expected ones",
    "compare": "compare two versions of a trainer, or two archived builds",
    "bisect": "find the commit that broke a check",
    "changes": "find shifts in a CSV history",
    "import": "add an LBANN one-line text archive to the history",
    "schema": "print the JSON Schema of suites, sites or settings",
}


def main(argv: list[str] | None = None, **settings: object) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        status = _dispatch(argv, settings)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(_redacted(f"traingate: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 1


def _redacted(message: str) -> str:
    from traingate.records.redaction import redacted

    return redacted(message)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> "NoReturn":
        if unknown := re.match(r"unrecognized arguments:.*? (--[\w-]+)", message):
            hint = did_you_mean(unknown[1], flags_of(self))
            message = f"unknown flag {unknown[1]}{hint}"
        super().error(_redacted(message))


def _dispatch(argv: list[str], settings: dict[str, object]) -> int:
    if not argv or argv[0] not in COMMANDS:
        _overview().parse_args(argv)
        return 2
    name = argv[0]
    _load_numpy()
    module = importlib.import_module(f"traingate.commands.{name}_command")
    parser = _Parser(
        prog=f"traingate {name}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.add_arguments(parser)
    parser.set_defaults(**settings)
    # A command that passes words on to another program sorts them out itself.
    parse = getattr(module, "parse", argparse.ArgumentParser.parse_args)
    return int(module.main(parse(parser, argv[1:])))


def _load_numpy() -> None:
    """Its BLAS would start a busy thread for each core. Trainers must not inherit the limit."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        importlib.import_module("numpy")
        del os.environ["OPENBLAS_NUM_THREADS"]


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="traingate",
        description="A regression gate for distributed training.",
        epilog="Exit status: 0 passed, 1 did not pass, 2 bad usage or configuration.",
    )
    if "--version" in sys.argv:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"traingate {version('traingate')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
