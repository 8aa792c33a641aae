"""The flags that choose what to test, shared by the commands that plan."""

import argparse

from traingate.config.load_settings import load_settings
from traingate.config.overrides import parse_assignments
from traingate.config.settings import Settings


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="files, folders or names in config/suites (default: all of those)",
    )
    parser.add_argument("--tier", metavar="T", help="which tier to run (default: quick)")
    parser.add_argument("--site", metavar="S", help="a name in config/sites, or a file (default: detected)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a variable, an axis, max_ranks or a suite key such as run.timeout",
    )
    parser.add_argument("--only", action="append", metavar="CASE", help="only this case id, or AXIS=VALUE")
    add_folders(parser)


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", metavar="DIR", help="where builds go (default: results)")
    parser.add_argument("--archive-dir", metavar="DIR", help="where the history is kept (default: archive)")


def split_trainer_args(argv: list[str]) -> tuple[list[str], list[str]]:
    if "--" not in argv:
        return argv, []
    return argv[: argv.index("--")], argv[argv.index("--") + 1 :]


def settings_from(arguments: argparse.Namespace) -> Settings:
    given = {key: value for key, value in vars(arguments).items() if key in Settings.model_fields and value}
    if "set" in given:
        given["set"] = parse_assignments(given["set"])
    return load_settings(given)
