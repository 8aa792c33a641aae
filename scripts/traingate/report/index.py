"""RESULTS/index.html: every build that still has a folder, newest first."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from traingate.archive.matching import left_out
from traingate.errors import UserError
from traingate.records.files import FORMAT, read_json, write_text
from traingate.records.results_folder import index_page, is_build
from traingate.report.findings import count_states
from traingate.report.overview import build_state, tally
from traingate.report.templates import render

_HEAD_BYTES = 16_384
_NEEDED = ("verdict", "complete", "started", "site", "tier", "commit", "counts", "partial")
_WORDS = {"pass": "Passed", "fail": "Failed", "error": "Did not pass", "incomplete": "Incomplete"}


@dataclass(frozen=True, slots=True)
class _Build:
    name: str
    state: str
    words: str
    tally: str
    has_report: bool
    started: str = ""
    site: str = ""
    tier: str = ""
    commit: str = ""
    is_partial: bool = False


def write_index(results: Path) -> None:
    if not (page := index_page(results)):
        return
    folders = list(filter(is_build, results.iterdir()))
    # A build whose start is unknown comes first: it may be the newest.
    builds = sorted(
        filter(None, map(_read_build, folders)),
        key=lambda b: (not b.started, b.started, b.name),
        reverse=True,
    )
    good: dict[tuple[str, str], _Build | None] = {}  # by site and tier
    following: dict[str, list[str]] = {build.name: [] for build in builds}  # whose next build it is
    later: dict[tuple[str, str], str] = {}
    for build in (build for build in builds if build.started):
        line = build.site, build.tier
        if line in later:
            following[later[line]].append(build.name)
        later[line] = build.name
        if build.tally and not build.is_partial and not good.get(line):
            good[line] = build if build.state in ("pass", "known") else None
    earlier = {name for names in following.values() for name in names}
    write_text(page, render("index.html", builds=builds, good=good, following=following, earlier=earlier))


def _read_build(folder: Path) -> _Build | None:
    has_report = os.path.exists(folder / "report.html")
    if not has_report and not os.path.lexists(folder / "summary.json"):
        return None
    try:
        fields = _fields(folder / "summary.json")
        state = build_state(fields["verdict"], fields["complete"] is True)
        started, site, tier, commit = (
            str(fields[key] or "") for key in ("started", "site", "tier", "commit")
        )
        # Release 1.0 stored neither.
        counts = Counter(fields["counts"]) if "counts" in fields else count_states(fields["suites"])
        is_partial = fields["partial"] if "partial" in fields else any(map(left_out, fields["suites"]))
        counted = tally(counts)
    except (OSError, UserError, KeyError, TypeError):
        return _Build(folder.name, "damaged", "Unreadable", "summary.json is missing or damaged.", has_report)
    words = _WORDS[state]
    if state == "pass" and counts["known"]:
        state, words = "known", "Passed, with known failures"
    return _Build(folder.name, state, words, counted, has_report, started, site, tier, commit, is_partial)


def _fields(path: Path) -> Any:
    """Those that come before the suites, which are nearly all of the file; failing that, all."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - 2, 0))
        whole = file.read() == b"}\n"
    try:
        fields = json.loads(head.partition(b', "suites": ')[0] + b"}")
        if whole and fields["format"] <= FORMAT and all(key in fields for key in _NEEDED):
            return fields
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    return read_json(path)
