"""Joins the tables' columns into one series for each metric, rank and instance."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traingate.extract.clocks import epoch_length
from traingate.extract.collect import Column, Ints, Odd, RowGroup, Stream
from traingate.extract.rows import Doubt, not_a_number
from traingate.extract.words import EPOCHS, OVERALL_STEPS
from traingate.records.series import NO_STEP, Series


@dataclass
class Found:
    series: Series  # it may have no value
    task: int | None
    order: Ints  # each value's place among all rows of the file
    counted_by: str
    word: str = ""  # text that stood in the metric's place, where it has no number at all
    is_void: bool = False  # steps name it, and give it nothing or a word
    first_blank: int | None = None  # the place of the first row that names it with no value


def found_in(tables: list[RowGroup]) -> Iterator[Found]:
    parts: dict[tuple[Stream, str], list[RowGroup]] = defaultdict(list)
    for table in tables:
        for name in table.columns:
            parts[table.stream, name].append(table)
    joined: dict[tuple[RowGroup, ...], _Joined] = {}  # metrics of the same lines share their steps
    for (_, name), own in parts.items():
        if (key := tuple(own)) not in joined:
            joined[key] = _Joined(own)
        yield joined[key].track(name)


class _Joined:
    def __init__(self, tables: list[RowGroup]) -> None:
        self._tables = tables
        orders = [table.order for table in tables]
        self._sorting = np.concatenate(orders).argsort(kind="stable") if len(tables) > 1 else None
        self._order = self._join(orders)
        self._steps = self._join([table.steps for table in tables])
        self._drafts = np.concatenate([table.drafts for table in tables])
        self._epochs = None
        if any(table.epochs is not None for table in tables):
            self._epochs = self._join(
                [np.full_like(t.steps, NO_STEP) if t.epochs is None else t.epochs for t in tables]
            )
        self._per_epoch = epoch_length(self._steps, self._epochs, max(table.total for table in tables))

    def _join(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        return arrays[0] if self._sorting is None else np.concatenate(arrays)[self._sorting]

    def track(self, name: str) -> Found:
        """Text is passed over before the first number, and NaN after. N/A at a numbered step is a gap."""
        columns = [table.columns[name] for table in self._tables]
        odd = self._join([np.frombuffer(column.odd, np.uint8) for column in columns])
        values, steps, epochs, order = (
            self._join([c.values for c in columns]),
            self._steps,
            self._epochs,
            self._order,
        )
        stands = ~self._redrawn(odd)
        kept = stands & ((odd == 0) | (odd == Odd.NAN))
        if steps[0] == 0 and np.isnan(values[0]) and order[0] in self._drafts and np.isfinite(values).any():
            kept[: (steps != 0).argmax()] &= np.isfinite(
                values[: (steps != 0).argmax()]
            )  # a bar's placeholder
        begun = np.maximum.accumulate(kept)
        kept |= stands & begun & ((odd == Odd.TEXT) | ((odd == Odd.BLANK) & (steps == NO_STEP)))
        blanks = order[(odd == Odd.BLANK) & ~kept]
        problem = self._problem(name, columns, odd, kept | (stands & (odd == Odd.GAP)))
        if not kept.all():
            values, steps, order, epochs = (
                values[kept],
                steps[kept],
                order[kept],
                None if epochs is None else epochs[kept],
            )
        rank, instance, task = self._tables[0].stream
        series = Series(
            metric=name,
            rank=rank,
            instance=instance,
            values=values,
            steps=steps,
            epochs=epochs,
            per_epoch=self._per_epoch,
            resolution=min((column.resolution for column in columns if column.resolution), default=0.0),
            digits=max(column.digits for column in columns),
            problem=problem,
        )
        word = "" if len(values) else str(columns[-1].last_odd.get(Odd.TEXT, ""))
        counted_by = max(self._tables, key=lambda table: len(table.order)).counted_by
        if epochs is not None or counted_by in (*OVERALL_STEPS, *EPOCHS):
            series["counts_on"] = True
        is_void = not (len(values) or re.search(r"[\d\[]", word)) and NO_STEP not in self._steps
        return Found(series, task, order, counted_by, word, is_void, int(blanks[0]) if len(blanks) else None)

    def _redrawn(self, odd: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Of a row that was drawn several times, only the last state counts."""
        redrawn = np.zeros(len(odd), bool)
        if len(self._drafts):
            again = (self._steps[1:] == self._steps[:-1]) & (odd[1:] < Odd.GAP)
            if self._epochs is not None:
                again &= self._epochs[1:] == self._epochs[:-1]
            redrawn[:-1] = np.isin(self._order[:-1], self._drafts) & again
        return redrawn

    def _problem(
        self, name: str, columns: list[Column], odd: NDArray[np.uint8], counts: NDArray[np.bool_]
    ) -> str:
        last = len(odd) - 1 - counts[::-1].argmax()
        if counts[last] and odd[last]:
            table = next(table for table in self._tables if self._order[last] in table.order)
            cause = table.columns[name].last_odd[Odd(odd[last])]
            doubt = cause if isinstance(cause, Doubt) else not_a_number(cause)
            return f"has no usable last value: {doubt.reason}"
        if len(units := sorted({unit for column in columns for unit in column.units if unit})) > 1:
            return f"is printed in {' and in '.join(units)}, and units are not converted; print it in one"
        return next((f"lacks a value: {column.lost.reason}" for column in columns if column.lost), "")
