"""Where judgings lie. A file's name says enough to order and choose builds without reading any.

ARCHIVE/builds/SITE/TIER/STARTED+BUILD+JUDGED+VERDICT.json
"""

import hashlib
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from traingate.errors import UserError
from traingate.records.files import read_json
from traingate.records.summary import Summary

_NAME = re.compile(r"(\d{8}T\d{12})\+([^+]+)\+[^+]+\+(pass|fail|error|skip)\.json")
# Someone may compress the folder. Such a build is listed, so that it is unreadable rather than absent.
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_RENAMED = re.compile(r"^\d{8}T\d{12}|\.json$", re.IGNORECASE)


class Build(NamedTuple):
    """Builds sort by their start."""

    started: str  # as `stamp` gives it
    name: str  # as `safe_name` gives it
    verdict: str
    judgings: list[Path]  # newest first


def safe_name(text: str) -> str:
    """One part of a path. Different texts give different names.

    >>> safe_name("gcc-7.3"), safe_name("../a+b")
    ('gcc-7.3', '%2E.%2Fa%2Bb')
    """
    name = re.sub(r"^\.", "%2E", quote(text, safe="@=,", errors="surrogatepass")) or "%"
    return name if len(name) <= 120 else f"{name[:100]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def stamp(moment: str) -> str:
    """
    >>> stamp("2026-01-02T03:04:05+01:00")
    '20260102T020405000000'
    """
    parsed = datetime.fromisoformat(moment)
    return (parsed.astimezone(UTC) if parsed.tzinfo else parsed).strftime("%Y%m%dT%H%M%S%f")


def unique_suffix() -> str:
    """Sorts by time, and differs between two writers in one instant."""
    return f"{time.time_ns():016x}{os.urandom(3).hex()}"


def tier_folder(archive: Path, site: str, tier: str) -> Path:
    return archive / "builds" / safe_name(site) / safe_name(tier)


def new_judging(archive: Path, summary: Summary) -> Path:
    judged = f"{stamp(summary['judged'])}-{unique_suffix()}"
    name = "+".join([stamp(summary["started"]), safe_name(summary["build"]), judged, summary["verdict"]])
    return tier_folder(archive, summary["site"], summary["tier"]) / f"{name}.json"


def list_builds(archive: Path, site: str | None = None, tier: str | None = None) -> list[Build]:
    """Newest first."""
    builds: dict[tuple[Path, str, str], Build] = {}
    for site_folder in _folders(archive / "builds", site):
        for folder in _folders(site_folder, tier):
            names = {_COMPRESSED.sub("", name): name for name in sorted(names_in(folder), reverse=True)}
            for uncompressed, name in names.items():
                if parts := _NAME.fullmatch(uncompressed):
                    started, build, verdict = parts.groups()
                    found = builds.setdefault((folder, started, build), Build(started, build, verdict, []))
                    found.judgings.append(folder / name)
            for uncompressed, name in names.items():
                if _RENAMED.search(uncompressed) and not _NAME.fullmatch(uncompressed):
                    stray = _by_content(folder / name)
                    builds.setdefault((folder, stray.started, stray.name), stray)
    return sorted(builds.values(), reverse=True)


def _by_content(path: Path) -> Build:
    """Artifact stores and URLs change the + in a name."""
    try:
        content = read_json(path)
        return Build(stamp(content["started"]), safe_name(content["build"]), content["verdict"], [path])
    except (UserError, OSError, KeyError, TypeError, ValueError):
        raise UserError(f"{path}: is no archived build; restore it, or move it out of that folder") from None


def names_in(folder: Path) -> list[str]:
    """Drafts are left out. Only a folder that was never made is empty: one out of reach is an error."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        for path in (folder, *folder.parents):
            if path.is_symlink() and not path.exists():
                raise UserError(f"{path}: a link to {os.readlink(path)}, which does not exist") from None
        return []
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from None


def _folders(parent: Path, only: str | None) -> list[Path]:
    if only is not None:
        return [parent / safe_name(only)]
    return [parent / name for name in names_in(parent) if not os.path.isfile(parent / name)]
