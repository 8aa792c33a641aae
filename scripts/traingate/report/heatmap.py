"""A suite's matrix as a few small tables, and a check's layers by update, cut to what a page can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from traingate.records.summary import CheckResult, Grid, Scalar, SuiteResult, as_text
from traingate.report.outcomes import CaseView
from traingate.report.words import share

_MOST_PANELS, _MOST_COLUMNS, _ROOMY_CASES = 12, 64, 300
_SHORT_WORDS = {"crashed": "crash", "timeout": "time", "lost": "lost", "known": "known"}

Key = tuple[int, ...]  # a place on each of several axes
_MOST_LAYERS, _MOST_UPDATES = 48, 40


@dataclass(frozen=True, slots=True)
class Panel:
    title: str
    rows: list[tuple[str, list[CaseView | None]]]


@dataclass(frozen=True, slots=True)
class HeatMap:
    """Without panels it is a strip of labelled cells: one axis or none, or a matrix that is mostly holes."""

    strip: list[tuple[str, CaseView]]
    panels: list[Panel]
    columns: list[str]
    column_axes: list[str]
    row_axes: list[str]
    dense: bool  # too many cells for figures in them


class _Axes:
    """The axes on which cases differ, with their values in the matrix's order."""

    def __init__(self, suite: SuiteResult, outcomes: Sequence[CaseView]) -> None:
        present: dict[str, dict[str, Scalar]] = {axis: {} for axis in suite["axes"]}
        for axis in dict.fromkeys(axis for outcome in outcomes for axis in outcome.case["params"]):
            values = (outcome.case["params"].get(axis) for outcome in outcomes)
            present[axis] = {repr(value): value for value in values}  # repr keeps 1, True and "1" apart
        self.places: dict[str, dict[str, int]] = {}
        self.labels: dict[str, list[str]] = {}
        for axis, seen in present.items():
            if len(seen) > 1:
                order = [
                    key
                    for key in dict.fromkeys([*map(repr, suite["axes"].get(axis, ())), *seen])
                    if key in seen
                ]
                self.places[axis] = {key: place for place, key in enumerate(order)}
                self.labels[axis] = [as_text(seen[key]) for key in order]

    def size(self, axes: list[str]) -> int:
        return math.prod(len(self.labels[axis]) for axis in axes)

    def key(self, outcome: CaseView, axes: list[str]) -> Key:
        return tuple(self.places[axis][repr(outcome.case["params"].get(axis))] for axis in axes)

    def label(self, key: Key, axes: list[str], named: bool = False) -> str:
        labels = (self.labels[axis][place] for axis, place in zip(axes, key, strict=True))
        if named:
            return ", ".join(f"{axis}={label}" for axis, label in zip(axes, labels, strict=True))
        return " · ".join(labels)


def heat_map(suite: SuiteResult, outcomes: Sequence[CaseView]) -> HeatMap:
    axes = _Axes(suite, outcomes)
    names, dense = list(axes.labels), len(outcomes) > _ROOMY_CASES
    if len(names) > 1:
        parts = _share_out(axes)
        cells = {tuple(axes.key(outcome, part) for part in parts): outcome for outcome in outcomes}
        panels, rows, columns = (sorted({key[part] for key in cells}) for part in range(3))
        fits = len(columns) <= _MOST_COLUMNS and len(panels) * len(rows) * len(columns) <= 4 * len(cells) + 32
        if fits and len(cells) == len(outcomes):
            tables = [
                Panel(
                    axes.label(panel, parts[0], named=True),
                    [
                        (axes.label(row, parts[1]), [cells.get((panel, row, c)) for c in columns])
                        for row in rows
                    ],
                )
                for panel in panels
            ]
            return HeatMap([], tables, [axes.label(c, parts[2]) for c in columns], parts[2], parts[1], dense)
    strip = [(axes.label(axes.key(outcome, names), names), outcome) for outcome in outcomes]
    return HeatMap(strip, [], [], names, [], dense)


def _share_out(axes: _Axes) -> tuple[list[str], list[str], list[str]]:
    """The axes of panels, rows and columns. The longest span each table; the shortest make the panels."""
    rest = sorted(axes.labels, key=lambda axis: -axes.size([axis]))
    rows, columns = [rest.pop(0)], [rest.pop(0)]
    if axes.size(rows) <= 8 and _width(axes, rows) < _width(axes, columns):
        rows, columns = columns, rows  # long labels read better beside a row than above a column
    while axes.size(rest) > _MOST_PANELS:
        axis = rest.pop(0)
        wider = axes.size([*columns, axis])
        (columns if wider <= min(_MOST_COLUMNS, axes.size([*rows, axis])) else rows).append(axis)
    return rest, rows, columns


def _width(axes: _Axes, names: list[str]) -> int:
    return max(len(label) for name in names for label in axes.labels[name])


def cell_text(outcome: CaseView) -> str:
    """What follows the state's symbol in a cell."""
    if outcome.state in ("pass", "fail") and outcome.used is not None:
        return share(outcome.used)
    return "ref" if outcome.words == "reference" else _SHORT_WORDS.get(outcome.state, "")


def cell_class(outcome: CaseView) -> str:
    shade = f" u{min(3, int(outcome.used * 4))}" if outcome.state == "pass" and outcome.used else ""
    return outcome.state + shade + (" new" if outcome.is_new else "")


class LayerMap(NamedTuple):
    steps: list[int]  # the first of each column
    rows: list[tuple[str, list[tuple[str, str]]]]  # a layer, and each cell's CSS classes and words

    @property
    def first_bad(self) -> int | None:
        """Its column."""
        bad = (n for _, cells in self.rows for n, (style, _) in enumerate(cells) if "fail" in style)
        return min(bad, default=None)


def grid_of(check: CheckResult) -> Grid | None:
    if "grid" in check or "errors" not in check:
        return check.get("grid")
    found = check["errors"]
    rows = zip(found["error"], found["tolerance"], strict=True)
    return Grid(rows=found["tensors"], steps=found["steps"], used=[list(map(_used, *row)) for row in rows])


def _used(error: float | None, tolerance: float | None) -> float | None:
    if error is None or tolerance is None:
        return None
    return error / tolerance if tolerance else math.inf if error else 0


def layer_map(grid: Grid) -> LayerMap:
    """The worst layers, in the model's order. A column for several updates shows the worst of them."""
    stride = math.ceil(len(grid["steps"]) / _MOST_UPDATES) or 1
    starts = range(0, len(grid["steps"]), stride)
    rows = [[_worst(row[start : start + stride]) for start in starts] for row in grid["used"]]

    def urgency(place: int) -> tuple[int, float]:
        """A fault spreads to every layer, so those that went wrong first are the ones to see."""
        first = next((column for column, used in enumerate(rows[place]) if (used or 0) > 1), len(starts))
        return first, -(_worst(rows[place][: first + 1]) or 0)

    kept = sorted(sorted(range(len(rows)), key=urgency)[:_MOST_LAYERS])
    return LayerMap(grid["steps"][::stride], [(grid["rows"][n], list(map(_cell, rows[n]))) for n in kept])


def _worst(cells: list[float | None]) -> float | None:
    return max((used for used in cells if used is not None), default=None)


def _cell(used: float | None) -> tuple[str, str]:
    if used is None:
        return "none", "not compared"
    if used <= 1:
        return f"pass u{min(3, int(used * 4))}", share(used)
    return f"fail u{(used >= 10) + (used >= 100)}", share(used)
