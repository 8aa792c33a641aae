"""Which earlier run, and which cell of its matrix, is the same as today's."""

import hashlib
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from traingate.records.plan import Plan, PlannedSuite
from traingate.records.summary import NOT_SELECTED, Params, Scalar, SuiteResult

Axes = Mapping[str, Sequence[Scalar]]
Cell = frozenset[tuple[str, str]]

# Overrides that cannot change what a case measures.
_NEUTRAL = (
    "repeats",
    "known_failures",
    "run.timeout",
    "run.silence",
    "run.retries",
    "run.account",
    "run.pack",
)
_GENERATED = ".suites"  # holds the suites that `audit` and `compare` write
_WHAT_RUNS = ("command", "cwd", "env", "versus")


def cell(params: Params) -> Cell:
    """By spelling, since Python holds 1, 1.0 and true equal."""
    return frozenset(zip(params, map(str, params.values()), strict=True))


def one_sided(earlier: Axes, now: Axes) -> Cell:
    """The first value of each axis that was added or removed. That value continues the history.

    Two cells are the same if they are equal without these.

    >>> implied = one_sided({"ranks": [1, 2]}, {"ranks": [1, 2], "dtype": ["fp32", "fp16"]})
    >>> [cell({"ranks": 2, "dtype": dtype}) - implied == cell({"ranks": 2}) for dtype in ("fp32", "fp16")]
    [True, False]
    """
    both = {**earlier, **now}
    return cell({axis: both[axis][0] for axis in earlier.keys() ^ now.keys() if both[axis]})


def left_out(suite: SuiteResult) -> set[Cell]:
    """The cases that `--only` did not select."""
    return {cell(case["params"]) for case in suite["cases"] if case["reason"] == NOT_SELECTED}


def stands_for(earlier: SuiteResult, now: SuiteResult) -> bool:
    """A rerun of a few cases is an experiment: it is no history for a build that runs more of them."""
    if all(case["status"] == "skipped" for case in earlier["cases"]):
        return False
    implied = one_sided(earlier["axes"], now["axes"])
    missing = {own - implied for own in left_out(earlier)}
    ran = (cell(case["params"]) - implied for case in now["cases"] if case["status"] != "skipped")
    return not missing or missing.isdisjoint(ran)


def overrides_of(plan: Plan, suite: PlannedSuite) -> dict[str, str]:
    given = plan["settings"]["set"] | {"--": shlex.join(plan["settings"]["trainer_args"])}
    return {k: str(v) for k, v in given.items() if v != "" and k not in suite["unused_overrides"]}


def experiment_of(suite: Mapping[str, Any]) -> str:
    """Empty for a suite that ran as it is written. Else it tells apart overrides, and audited commands.

    >>> plain = {"file": "s.yaml", "settings": {}}
    >>> tuple(experiment_of(plain | {"overrides": {key: "5"}}) for key in ("repeats", "x"))
    ('', '038036f546a7')
    """
    overrides = suite.get("overrides", {})
    parts = sorted((key.removeprefix("vars."), overrides[key]) for key in overrides if key not in _NEUTRAL)
    if PurePath(suite["file"]).parent.parent.name == _GENERATED:
        parts += _what_runs(suite["settings"])
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12] if parts else ""


def _what_runs(section: object) -> Iterator[tuple[str, object]]:
    for key, value in section.items() if isinstance(section, dict) else ():
        yield from [(key, value)] if key in _WHAT_RUNS else _what_runs(value)


def kept_as(suite: str, experiment: str) -> str:
    """The name under which its baselines and accepted changes are kept."""
    return f"{suite} {experiment}" if experiment else suite
