"""Snakemake's flags, read by Snakemake's own parser."""

import argparse
from pathlib import Path
from typing import Any

from traingate.errors import UserError, did_you_mean, flags_of
from traingate.records.assets import workflow_root

# With any of these Snakemake runs no job.
_LOOKS = (
    *("dryrun", "dag", "d3dag", "rulegraph", "filegraph", "summary", "detailed_summary", "lint", "unlock"),
    *("list_rules", "list_target_rules", "list_changes", "list_input_changes", "list_params_changes"),
    *("list_untracked", "list_conda_envs", "print_compilation"),
)


def without_profiles(flags: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """What the flags say, and the words that Snakemake does not know."""
    return _parser().parse_known_args(flags)


def _parser() -> argparse.ArgumentParser:
    from snakemake.cli import get_argument_parser

    def refuse(message: str) -> None:
        raise UserError(message)

    parser: Any = get_argument_parser()
    parser.error = refuse
    return parser  # type: ignore[no-any-return]


def only_looks(given: argparse.Namespace | None) -> bool:
    return given is not None and any(getattr(given, name) for name in _LOOKS)


def checked(flags: list[str], own_flags: list[str]) -> argparse.Namespace | None:
    """None if there are no flags: Snakemake is slow to import, and may not be needed."""
    if not flags:
        return None
    given, unknown = without_profiles(flags)
    if unknown:
        flag = unknown[0].partition("=")[0]
        theirs = flags_of(_parser())
        # Ours come first, since Snakemake has hundreds.
        hints = [
            did_you_mean(flag.lstrip("-"), (name[2:] for name in names if name.startswith("--")))
            for names in (own_flags, theirs)
        ]
        hint = next((hint.replace(" '", " '--") for hint in hints if hint.endswith("?")), "; see --help")
        raise UserError(f"unknown flag {flag}{hint}")
    if given.config or given.configfile:
        raise UserError(
            "`traingate run` takes settings from its own flags and config/config.yaml, not --config"
        )
    return given


def with_shipped_profiles(flags: list[str]) -> list[str]:
    """In a folder with no profile of that name, the name of a shipped one means that one."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append", default=[])
    given, others = parser.parse_known_args(flags)
    shipped = {path.name: path for path in (workflow_root() / "config/profiles").iterdir()}
    paths = (name if any(Path(name).glob("*.yaml")) else shipped.get(name, name) for name in given.profile)
    return [*others, *(f"--profile={path}" for path in paths)]
