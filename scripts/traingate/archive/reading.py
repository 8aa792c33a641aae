"""Reading archived builds. A file that is not a whole build is an error that names it."""

import gc
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from traingate.archive.layout import Build, list_builds, safe_name, stamp
from traingate.errors import UserError, did_you_mean
from traingate.records.build_folder import LATEST
from traingate.records.files import read_json
from traingate.records.redaction import Redactor
from traingate.records.summary import SuiteResult, Summary, Yardstick

if TYPE_CHECKING:
    from pydantic import TypeAdapter

WINDOW = 52  # Of each suite, history reads this many builds: a year of weekly ones.

# Older archives have no `against`: the kind said it.
_RELEASED_YARDSTICKS: dict[str, Yardstick] = {"expected": "stored", "history": "history"}


@contextmanager
def reading_many() -> Iterator[None]:
    """Builds hold no cycles, and the collector's search for some would double the time to read them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read_file(path: Path) -> Any:
    try:
        return read_json(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


@reading_many()
def read_judging(path: Path) -> Summary:
    from pydantic import ValidationError

    content = read_file(path)
    try:
        _summary_type().validate_python(content, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    for suite in content["suites"]:
        if not _is_consistent(suite):
            raise UserError(f"{path}: damaged, a check of {suite['name']} lacks its cases or its table")
        # Older archives hold a suite's secrets.
        given = {key: suite[key] for key in ("settings", "overrides") if key in suite}
        suite |= Redactor(given).hide(given)
        for check in suite["checks"]:
            if check["kind"] in _RELEASED_YARDSTICKS:
                check.setdefault("against", _RELEASED_YARDSTICKS[check["kind"]])
    return cast(Summary, content)


@cache
def _summary_type() -> "TypeAdapter[Summary]":
    from pydantic import TypeAdapter

    return TypeAdapter(Summary)


def _is_consistent(suite: SuiteResult) -> bool:
    ids = {case["id"] for case in suite["cases"]}
    return all(
        ids.issuperset(check["cases"])
        and (check["cases"] or not check.get("measured"))
        and (
            "table" not in check
            or all(isinstance(check["table"].get(key), str) for key in ("file", "column"))
        )
        for check in suite["checks"]
    )


def read_build(build: Build, problems: list[str]) -> Summary | None:
    """Its newest judging, for what decides no verdict: a damaged one is only noted in `problems`."""
    try:
        return read_judging(build.judgings[0])
    except UserError as error:
        if str(error) not in problems:
            problems.append(str(error))
        return None


def may_hold(build: Build, suites: Iterable[str]) -> bool:
    """Many times quicker than parsing, so that the builds of other suites cost little."""
    try:
        content = build.judgings[0].read_bytes()
    except OSError:
        return True
    return not content.endswith(b"}\n") or any(json.dumps(name).encode() in content for name in suites)


def builds_before(archive: Path, site: str, tier: str, started: str) -> list[Build]:
    """Newest first. A build's own judgings share its start, so they are left out."""
    limit = stamp(started)
    return [build for build in list_builds(archive, site, tier) if build.started < limit]


def same_suite(summary: Summary, names: list[str]) -> SuiteResult | None:
    """`names` holds today's name first, then the former ones."""
    suites = {suite["name"]: suite for suite in summary["suites"]}
    return next((suites[name] for name in names if name in suites), None)


def find_build(archive: Path, name: str, site: str | None = None, results: Path | None = None) -> Summary:
    """The build that a user names: its id, `latest`, or the path of a judging or summary.json.

    Given the folder of `results`, `latest` is refused where a newer build there was not archived.
    """
    if name.endswith(".json") and Path(name).is_file():
        return read_judging(Path(name))
    builds = list_builds(archive, site)
    if not builds:
        raise UserError(f"{archive}: no archived builds{f' of the site {site}' if site else ''}")
    named = [build for build in builds if build.name == safe_name(name)]
    if not named and name != "latest":
        near = did_you_mean(name, [build.name for build in builds[:200]])
        raise UserError(f"{archive}: no build {name!r}{near}")
    if len(named) > 1:
        files = "".join(f"\n  {build.judgings[0]}" for build in named[:10])
        raise UserError(
            f"{archive}: {len(named)} builds are called {name!r}; name one of their files:{files}"
        )
    found = read_judging((named or builds)[0].judgings[0])
    if not named and results and (path := results / LATEST / "summary.json").exists():
        newest = read_judging(path)
        if stamp(newest["started"]) > stamp(found["started"]) and site in (None, newest["site"]):
            raise UserError(
                f"the latest build, {newest['build']}, is not in {archive}: "
                f"{newest['not_archived'] or newest['reason'] or 'it has another archive'}. "
                f"Name the build that you mean; the newest archived one is {found['build']}"
            )
    return found
