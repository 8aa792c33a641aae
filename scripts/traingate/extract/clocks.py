"""Chooses each table's step: the count of updates, else epoch and step together, else the epoch."""

from collections import defaultdict

import numpy as np

from traingate.extract.collect import Column, Ints, Stream, Table
from traingate.extract.rows import PER_EPOCH
from traingate.extract.words import EPOCHS, MAYBE_STEPS, STEPS
from traingate.records.series import NO_STEP


def choose_steps(tables: list[Table]) -> None:
    changing = {
        name
        for name in MAYBE_STEPS
        if _changes([table.columns[name] for table in tables if table.wording and name in table.columns])
    }
    for table in tables:
        columns = table.columns
        if "" in columns and (total := columns.pop("")).own_name == PER_EPOCH:
            table.total = int(total.values[0]) if _whole(total) is not None and not _changes([total]) else 0
        epoch, epochs = _first_count(table, EPOCHS)
        if table.wording:
            table.counted_by, steps = _first_count(
                table, (*STEPS, *(n for n in MAYBE_STEPS if n in changing))
            )
            if steps is None:
                table.counted_by, steps, epochs = epoch, epochs, None
            if steps is not None:
                table.steps, table.count_word = steps, columns[table.counted_by].own_name
                if table.counted_by in (*STEPS, "epoch") or table.wording.loose or len(columns) == 1:
                    del columns[table.counted_by]
        table.epochs = epochs if table.has_steps else None
    streams: dict[Stream, list[Table]] = defaultdict(list)
    for table in tables:
        streams[table.stream].append(table)
    for own in streams.values():
        _follow_headings(own)


def _changes(columns: list[Column]) -> bool:
    return bool(columns) and len(np.unique(np.concatenate([column.values for column in columns]))) > 1


def _whole(column: Column) -> Ints | None:
    """None unless nearly all of it is whole numbers: one garbled line does not take the others' steps."""
    values = column.values
    whole = (np.abs(values) < 1e18) & (values == np.floor(values))
    if not whole.any() or 10 * (np.isfinite(values) & ~whole).sum() > len(values):
        return None
    return np.where(whole, values, NO_STEP).astype(np.int64)


def _first_count(table: Table, names: tuple[str, ...]) -> tuple[str, Ints | None]:
    for name in names:
        if name in table.columns and (counts := _whole(table.columns[name])) is not None:
            return name, counts
    return "", None


def _follow_headings(tables: list[Table]) -> None:
    """Lines below `Epoch 3/10` belong to that epoch, unless they say otherwise."""
    headings = [
        table
        for table in tables
        if table.wording and table.counted_by and set(table.numeric()) <= set(EPOCHS)
        if table.wording.heading or table.steps[0] != table.steps[-1]
    ]
    if not headings:
        return
    heading = max(headings, key=lambda table: len(table.order))
    for table in tables:
        if (
            table in headings
            or not (table.wording and table.wording.loose)
            or table.order[0] < heading.order[0]
        ):
            continue
        above = np.searchsorted(heading.order, table.order) - 1
        table.heading = heading.count_word
        if not table.counted_by:
            table.counted_by, table.steps = heading.counted_by, heading.steps[above]
            table.epochs = None if heading.epochs is None else heading.epochs[above]
        elif heading.counted_by in EPOCHS and table.counted_by not in EPOCHS and table.epochs is None:
            table.epochs = heading.steps[above]


def epoch_length(steps: Ints, epochs: Ints | None, total: int) -> int:
    """How many steps an epoch has, if they restart in each; else 0.

    >>> epoch_length(np.array([0, 100, 200, 0]), np.array([1, 1, 1, 2]), 0)
    300
    """
    if epochs is None:
        return 0
    known = (steps != NO_STEP) & (epochs != NO_STEP)
    steps, turns = steps[known], np.diff(epochs[known]) > 0
    if not turns.any() or not ((np.diff(steps)[turns] < 0).any() or steps.min() == steps.max()):
        return 0
    first, *later = np.unique(steps).tolist()
    seen = max(later, default=first) + (0 if first else min(later, default=1))
    return total if total >= steps.max() and total else int(seen)
