"""The flags that choose what to test, shared by the commands that plan."""

import argparse
from pathlib import Path
from typing import Any

from traingate.config.load_settings import load_settings
from traingate.config.overrides import parse_assignments, spelled_out
from traingate.config.settings import Settings
from traingate.errors import UserError
from traingate.records.build_folder import load_plan
from traingate.records.redaction import restored
from traingate.records.secrets import MASK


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
    parser.add_argument(
        "--secrets-from", metavar="BUILD", help=f"replace each {MASK} with what that build was given"
    )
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
    if build := getattr(arguments, "secrets_from", None):
        given |= _with_secrets(build, given)
    elif any(MASK in word for word in [*getattr(arguments, "set", []), *given.get("trainer_args", [])]):
        raise UserError(f"{MASK} stands for a secret; write that in its place, or add --secrets-from BUILD")
    return load_settings(given)


def _with_secrets(build: str, given: dict[str, Any]) -> dict[str, Any]:
    results = load_settings({"results": given.get("results")}).results
    try:
        earlier = load_plan(Path(results, build))["settings"]
        now, then = (
            [f"{k}={v}" for k, v in one.items()]
            for one in (spelled_out(given.get("set", {})), earlier["set"])
        )
        words = restored(given.get("trainer_args", []), earlier["trainer_args"])
        return {"set": parse_assignments(restored(now, then)), "trainer_args": words}
    except UserError as error:
        raise UserError(f"--secrets-from {build}: {error}; write each secret in place of {MASK}") from None
