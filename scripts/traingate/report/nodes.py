"""Whether a failure follows a node, and not an axis."""

import math
from collections import Counter
from typing import Any, NamedTuple

from traingate.records.summary import CaseResult

CHANCE = 0.05  # that failures which ignore the nodes gather so on any one of them
_NO_CAUSE = ("repeat", "seed")

SuiteCase = tuple[str, CaseResult]  # a suite's name and its case


class Suspect(NamedTuple):
    nodes: list[str]  # several, if they always ran together
    bad: int
    good_there: int
    good_elsewhere: int


def suspect_node(bad: list[SuiteCase], good: list[SuiteCase]) -> Suspect | None:
    """Every failure must have run there, and so many others elsewhere that luck is no explanation."""
    bad, good = ([run for run in runs if run[1]["nodes"]] for runs in (bad, good))
    if len(bad) < 2 or not (shared := set.intersection(*(set(case["nodes"]) for _, case in bad))):
        return None
    passes = Counter(node for _, case in good for node in set(case["nodes"]))
    there = min(passes[node] for node in shared)
    # Fisher's exact test, where no failure ran elsewhere.
    chance = math.comb(len(bad) + there, len(bad)) / math.comb(len(bad) + len(good), len(bad))
    if chance * len(passes.keys() | shared) > CHANCE or _follows_an_axis(bad, good):
        return None
    return Suspect(
        sorted(node for node in shared if passes[node] == there), len(bad), there, len(good) - there
    )


def _follows_an_axis(bad_runs: list[SuiteCase], good_runs: list[SuiteCase]) -> bool:
    """Schedulers place like cases alike. Where an axis explains the failures as well, no node is blamed."""
    bad, good = ([_point(*run) for run in runs] for runs in (bad_runs, good_runs))
    values = {
        axis: {point[axis] for point in bad}
        for axis in bad[0]
        if axis not in _NO_CAUSE and all(axis in point for point in bad)
    }
    # An axis with a value of its own for each failure only lists them.
    few = {axis: own for axis, own in values.items() if 2 * len(own) <= len(bad)}
    if not any(all(point.get(axis) in own for axis, own in few.items()) for point in good):
        return True
    return any(_beyond(own, {point.get(axis) for point in good}) for axis, own in values.items())


def _beyond(bad: set[Any], good: set[Any]) -> bool:
    """Such as every batch above some size."""
    numbers = all(isinstance(value, int | float) for value in bad | good)
    return numbers and (min(bad) > max(good) or max(bad) < min(good))


def _point(suite: str, case: CaseResult) -> dict[str, Any]:
    return {" suite": suite, " ranks": case["ranks"], " nodes": len(case["nodes"]), **case["params"]}
