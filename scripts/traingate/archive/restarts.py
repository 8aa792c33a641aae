"""Accepted changes: from such a build on, a `history` check takes the new level for the usual one."""

import statistics
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from traingate.archive.layout import names_in, stamp, tier_folder, unique_suffix
from traingate.archive.matching import Cell, cell, experiment_of, kept_as
from traingate.archive.reading import read_file
from traingate.errors import UserError
from traingate.records.files import write_json
from traingate.records.summary import CheckResult, Summary

Restart = tuple[str, str, Cell]  # the build's start, the check's name and its cell

LEVEL_BUILDS = 8


class Point(NamedTuple):
    value: float
    failed: bool
    accepted: bool
    build: str = ""


def at_accepted_level(points: list[Point]) -> list[float]:
    """Moves healthy values from before an accepted change to the new level, so no week goes unchecked.

    >>> at_accepted_level([Point(v, v > 15, v == 20) for v in (9, 10, 11, 21, 20)])
    [18.0, 20.0, 22.0, 20]
    """
    done: list[Point] = []
    for index, point in enumerate(points):
        healthy = [earlier.value for earlier in done if not earlier.failed] if point.accepted else []
        if healthy:
            following = takewhile(lambda later: not later.accepted, points[index + 1 : index + LEVEL_BUILDS])
            new = statistics.median([point.value, *(later.value for later in following if not later.failed)])
            old = statistics.median(healthy[-LEVEL_BUILDS:])
            # Noise grows with the level, where that is far enough from zero to have a scale.
            scaled = min(healthy) > 0 or max(healthy) < 0
            growth = max(new / old, 1.0) if scaled else 1.0
            done = [Point(new + (value - old) * growth, False, False) for value in healthy]
        elif point.accepted:
            done = []
        done.append(point._replace(failed=point.failed and not point.accepted))
    return [point.value for point in done]


def record_restart(archive: Path, build: Summary, suite: str, checks: list[CheckResult], reason: str) -> None:
    experiment = next(experiment_of(own) for own in build["suites"] if own["name"] == suite)
    write_json(
        tier_folder(archive, build["site"], build["tier"]) / "accepted" / f"{unique_suffix()}.json",
        {
            "build": build["build"],
            "started": build["started"],
            "suite": kept_as(suite, experiment),
            "checks": [{"name": check["name"], "params": check["params"]} for check in checks],
            "reason": reason,
        },
    )


def read_restarts(archive: Path, site: str, tier: str, suites: list[str]) -> set[Restart]:
    folder = tier_folder(archive, site, tier) / "accepted"
    restarts: set[Restart] = set()
    for name in (name for name in names_in(folder) if name.endswith(".json")):
        note = read_file(folder / name)
        try:
            if note["suite"] in suites:
                restarts |= {(stamp(note["started"]), c["name"], cell(c["params"])) for c in note["checks"]}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise UserError(f"{folder / name}: damaged, it is not a whole accepted change") from None
    return restarts
