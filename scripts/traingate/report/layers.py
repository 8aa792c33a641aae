"""A check's grid of layers by update, cut to what a page can show."""

import math
from typing import NamedTuple

from traingate.records.summary import Grid
from traingate.report.words import share

_MOST_ROWS, _MOST_COLUMNS = 48, 40


class LayerMap(NamedTuple):
    steps: list[int]  # the first of each column
    rows: list[tuple[str, list[tuple[str, str]]]]  # a layer, and each cell's CSS classes and words


def layer_map(grid: Grid) -> LayerMap:
    """The worst layers, in the model's order. A column for several updates shows the worst of them."""
    stride = math.ceil(len(grid["steps"]) / _MOST_COLUMNS) or 1
    starts = range(0, len(grid["steps"]), stride)
    rows = [[_worst(row[start : start + stride]) for start in starts] for row in grid["used"]]

    def urgency(place: int) -> tuple[int, float]:
        """A fault spreads to every layer, so those that went wrong first are the ones to see."""
        first = next((column for column, used in enumerate(rows[place]) if (used or 0) > 1), len(starts))
        return first, -(_worst(rows[place][: first + 1]) or 0)

    kept = sorted(sorted(range(len(rows)), key=urgency)[:_MOST_ROWS])
    return LayerMap(grid["steps"][::stride], [(grid["rows"][n], list(map(_cell, rows[n]))) for n in kept])


def _worst(cells: list[float | None]) -> float | None:
    return max((used for used in cells if used is not None), default=None)


def _cell(used: float | None) -> tuple[str, str]:
    if used is None:
        return "none", "not compared"
    if used <= 1:
        return f"pass u{min(3, int(used * 4))}", share(used)
    return f"fail u{(used >= 10) + (used >= 100)}", share(used)
