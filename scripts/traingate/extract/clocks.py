"""Chooses each table's step: the count of updates, else epoch and step together, else the epoch."""

import numpy as np

from traingate.extract.collect import Column, Ints, RowGroup
from traingate.extract.rows import PER_EPOCH, UNNAMED
from traingate.extract.words import EPOCHS, MAYBE_STEPS, STEPS
from traingate.records.series import NO_STEP


def choose_steps(tables: list[RowGroup]) -> None:
    present = {name for table in tables if table.wording for name in table.columns}
    rising = {name for name in MAYBE_STEPS if name in present and _rises(tables, name)}
    for table in tables:
        columns = table.columns
        weak = [name for name in MAYBE_STEPS if name in rising or (name == "batch" and "" in columns)]
        if "" in columns and (total := columns.pop("")).own_name == PER_EPOCH:
            table.total = (
                int(total.values[0]) if whole_numbers(total) is not None and not total.changes else 0
            )
        epoch, epochs = _first_count(table, EPOCHS)
        if table.wording:
            table.counted_by, steps = _first_count(table, (*STEPS, *weak))
            if steps is None:
                table.counted_by, steps, epochs = epoch, epochs, None
            if steps is not None:
                table.steps, table.count_word = steps, columns[table.counted_by].own_name
                if table.counted_by in (*STEPS, "epoch") or table.wording.loose or len(columns) == 1:
                    del columns[table.counted_by]
            if "i" in columns and columns["i"].own_name == UNNAMED:
                del columns["i"]
            table.columns = {n: c for n, c in columns.items() if c.own_name not in table.wording.borrowed}
        elif table.has_steps and (overall := _first_count(table, ("global_step",))[1]) is not None:
            table.steps = overall
        table.epochs = epochs if table.has_steps else None


def _rises(tables: list[RowGroup], name: str) -> bool:
    """A count falls only when it starts anew. A size stays, and an episode's length goes up and down."""
    own = [table.columns[name].values for table in tables if table.wording and name in table.columns]
    rises = sum((values[1:] > values[:-1]).sum() for values in own)
    falls = sum(((values[1:] < values[:-1]) & (values[1:] > values.min())).sum() for values in own)
    return bool(4 * falls < rises if rises or falls else len({values[0] for values in own}) > 1)


def whole_numbers(column: Column) -> Ints | None:
    """None unless nearly all of it is whole numbers: one garbled line does not take the others' steps."""
    values = column.values
    whole = (np.abs(values) < 1e18) & (values == np.floor(values))
    if not whole.any() or 10 * (np.isfinite(values) & ~whole).sum() > len(values):
        return None
    return np.where(whole, values, NO_STEP).astype(np.int64)


def _first_count(table: RowGroup, names: tuple[str, ...]) -> tuple[str, Ints | None]:
    for name in names:
        if name in table.columns and (counts := whole_numbers(table.columns[name])) is not None:
            return name, counts
    return "", None


def follow_indents(tables: list[RowGroup]) -> None:
    """An indented block belongs to the step and the rank of the line above it."""
    for rank in {table.stream[0] for table in tables if _is_in_block(table)}:
        blocks = [table for table in tables if _is_in_block(table) and table.stream[0] == rank]
        heads = [table for table in tables if not _is_in_block(table) and rank in (None, table.stream[0])]
        if not heads:
            continue
        order = np.concatenate([head.order for head in heads])
        owners = np.repeat(range(len(heads)), [len(head.order) for head in heads])[order.argsort()]
        order.sort()
        for table in blocks:
            above = np.searchsorted(order, table.order) - 1
            own = [heads[at] for at in np.unique(owners[above])]
            first, is_each_new = own[0], np.diff(above).all() and (len(above) > 1 or len(own[0].order) == 1)
            is_alike = all((h.counted_by, h.stream) == (first.counted_by, first.stream) for h in own)
            if above[0] < 0 or not (first.counted_by and is_alike and is_each_new):
                continue
            places = np.concatenate([head.order for head in own])
            rows = places.argsort()[np.searchsorted(np.sort(places), order[above])]
            table.steps = np.concatenate([head.steps for head in own])[rows]
            if len(epochs := [head.epochs for head in own if head.epochs is not None]) == len(own):
                table.epochs = np.concatenate(epochs)[rows]
            table.counted_by, table.heading, table.stream = first.counted_by, first.count_word, first.stream
            table.total = first.total


def _is_in_block(table: RowGroup) -> bool:
    return bool(table.wording and table.wording.indented and not table.counted_by)


def follow_headings(tables: list[RowGroup]) -> None:
    """Lines below `Epoch 3/10` belong to that epoch, unless they say otherwise."""
    headings: dict[int | None, RowGroup] = {}
    for table in sorted(
        tables, key=lambda table: (len(table.order), bool(table.wording and table.wording.heading))
    ):
        counts_only = table.wording and table.counted_by and set(table.numeric()) <= set(EPOCHS)
        if (
            counts_only
            and table.wording
            and (
                (table.wording.heading and not table.wording.label) or table.steps.min() != table.steps.max()
            )
        ):
            headings[table.stream[0]] = table
    for table in tables:
        heading = headings.get(table.stream[0])
        if not (heading and table.wording and table.numeric()) or table.order[0] <= heading.order[0]:
            continue
        if table.wording.phase == "summary":
            continue
        above = np.searchsorted(heading.order, table.order) - 1
        # Lines of name=value that have no step are counted one by one, which no heading may change.
        if not table.wording.loose and not (len(above) > 1 and np.diff(above).all()):
            continue
        if not table.counted_by:
            # A count that is printed now and then says nothing of the many lines after it.
            counts = len(np.unique(heading.steps[above]))
            if counts < (min(2, len(above)) if heading.counted_by in EPOCHS else len(above) / 8):
                continue
            table.counted_by, table.steps, table.heading = (
                heading.counted_by,
                heading.steps[above],
                heading.count_word,
            )
            table.epochs = None if heading.epochs is None else heading.epochs[above]
        elif heading.counted_by in EPOCHS and table.counted_by not in EPOCHS and table.epochs is None:
            table.epochs, table.heading = heading.steps[above], heading.count_word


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
