"""Gathers rows into arrays: one table for each kind of row."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traingate.extract.rows import Doubt, LikeRows, Row, Units, Value, Wording, metric_names
from traingate.extract.words import COUNTERS
from traingate.records.cells import MISSING
from traingate.records.numbers import number_in, precision, unit_of, whole
from traingate.records.series import NO_STEP

Ints = NDArray[np.int64]
Stream = tuple[int | None, str | None, int | None]  # rank, instance, task
_BATCH_ROWS = 4000
_MOST_LABELS = 500
_DIGITS_FROM = 6  # values at each end of a batch; one alone could have dropped its trailing zeros


class Odd(IntEnum):
    """What stood in a number's place. 0 is a number."""

    BLANK = 1  # nothing, or a word such as N/A
    TEXT = 2
    GAP = 3  # a doubt
    NAN = 4  # a doubt that counts as NaN


@dataclass
class Column:
    own_name: str
    numbers: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where there was none
    odd: bytearray = field(default_factory=bytearray)  # an Odd or 0 for each
    last_odd: dict[Odd, str | Doubt] = field(default_factory=dict)
    lost: Doubt | None = None
    resolution: float = 0
    digits: int = 0
    units: set[str] = field(default_factory=set)

    @property
    def values(self) -> NDArray[np.float64]:
        return np.frombuffer(self.numbers)

    @property
    def changes(self) -> bool:
        bits = self.values.view(np.int64)  # so that NaN equals itself
        return bool((bits != bits[0]).any())

    def extend(self, cells: Sequence[Any], counts: bool) -> None:
        before = len(self.numbers)
        try:
            self.numbers.fromlist(list(map(float, cells)))
            self.odd += bytes(len(cells))
        except (ValueError, TypeError):
            self.numbers.fromlist([self._number(cell, counts) for cell in cells])
        sample = {*cells[:_DIGITS_FROM], *cells[-_DIGITS_FROM:]}
        if len(cells) > 2 * _DIGITS_FROM:  # with fixed decimals, the largest value has the most digits
            sizes = np.abs(self.values[before:])
            sample.add(cells[int(np.where(sizes < math.inf, sizes, 0).argmax())])
        for unit, digits in (precision(cell) for cell in sample if isinstance(cell, str)):
            self.resolution = min(self.resolution or unit, unit or self.resolution)
            self.digits = max(self.digits, digits)

    def _number(self, cell: Value, counts: bool) -> float:
        if isinstance(cell, Doubt):
            odd = Odd.NAN if cell.is_nan else Odd.GAP
            self.lost = self.lost or (cell if cell.lost else None)
        elif not isinstance(cell, str):
            self.odd.append(0)
            return cell
        elif (number := number_in(cell) or (whole(cell) if counts else None)) is not None:
            self.odd.append(0)
            self.units.add(unit_of(cell))
            return float(number)
        else:
            odd = Odd.BLANK if cell.strip().lower() in MISSING else Odd.TEXT
        self.odd.append(odd)
        self.last_odd[odd] = cell
        return math.nan


@dataclass(eq=False)
class RowGroup:
    """The rows of one rank and instance that have the same names and wording."""

    stream: Stream
    wording: Wording | None
    columns: dict[str, Column]  # by metric
    order: Ints  # each row's place among all rows of the file
    steps: Ints
    drafts: Ints  # those places in `order` that may be drawn again
    epochs: Ints | None = None  # only beside a finer count
    total: int = 0  # of an epoch's steps, where the log prints it
    counted_by: str = ""  # the name of the count, where it was chosen among the columns
    count_word: str = ""  # that name as the log spells it
    heading: str = ""  # the count_word of the lines above, where its steps or epochs come from those

    @property
    def has_steps(self) -> bool:
        return bool((self.steps != NO_STEP).any())

    def numeric(self) -> list[str]:
        return [name for name, column in self.columns.items() if 0 in column.odd]


class _Growing:
    """Rows are converted many at a time, a column at a time, for speed."""

    def __init__(self, names: tuple[str, ...], own_names: tuple[str, ...]) -> None:
        self.columns = {name: Column(own) for name, own in zip(names, own_names, strict=True)}
        self.order, self.steps, self.drafts = array("q"), array("q"), array("q")
        self.batch: list[Iterable[Value]] = []
        self.units: set[Units] = set()

    def flush(self) -> None:
        for (name, column), cells in zip(self.columns.items(), zip(*self.batch, strict=True), strict=False):
            column.extend(cells, name in COUNTERS)
            column.units.update(dict(units).get(column.own_name, "") for units in self.units)
        self.batch = []


def collect(rows: Iterable[Row | LikeRows], own_names: bool) -> list[RowGroup]:
    """In the order of their first rows. With `own_names`, the rows' names are used as they are."""
    tables: dict[tuple[Stream, Wording | None, tuple[str, ...]], _Growing] = {}
    labels: set[str] = set()
    count = 0
    for item in rows:
        row = item if isinstance(item, Row) else item.row
        key = (row.rank, row.instance, row.task), row.wording, tuple(row.values)
        if key[1] and key[1].label:
            if len(labels) < _MOST_LABELS:
                labels.add(key[1].label)
            elif key[1].label not in labels:  # such words are a sample's text, and name no kind of line
                key = key[0], key[1]._replace(label=""), key[2]
        if (table := tables.get(key)) is None:
            table = tables[key] = _Growing(key[2] if own_names else metric_names(key[2]), key[2])
        if row.units:
            table.units.add(row.units)
        if isinstance(item, Row):
            table.batch.append(row.values.values())
            table.steps.append(NO_STEP if row.step is None else row.step)
            table.order.append(count)
            if row.draft:
                table.drafts.append(count)
            count += 1
        else:
            table.batch += item.found
            table.steps += array("q", [NO_STEP]) * len(item.found)
            table.order.extend(range(count, count := count + len(item.found)))
        if len(table.batch) >= _BATCH_ROWS:
            table.flush()
    for table in tables.values():
        table.flush()
    return [
        RowGroup(stream, wording, t.columns, np.asarray(t.order), np.asarray(t.steps), np.asarray(t.drafts))
        for (stream, wording, _), t in tables.items()
    ]
