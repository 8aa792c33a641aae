"""Tells a metric that is empty or has stopped appearing from one that is only logged less often.

Cadence is counted in ticks, which are changes of step in file order, or rows without a step. So restarts, and
logs that count some metrics by epoch and others by iteration, need no special care.
"""

from array import array

import numpy as np
from numpy.typing import NDArray

from traingate.extract.collect import Column, Ints, Odd, RowGroup
from traingate.extract.rows import Doubt
from traingate.extract.tracks import Found
from traingate.extract.words import COUNTERS, is_result, is_training_loss
from traingate.records.series import NO_STEP

Rows = NDArray[np.bool_]
_NEVER_ONCE = ("loss", "train_loss")  # any other metric with one value may be a setting or a first evaluation


def mark_empty(tables: list[RowGroup]) -> None:
    """Where a metric comes with every step, an empty value is NaN, as pandas and JSON writers spell that."""
    blanks = {id(table): _blank_names(table) for table in tables if table.has_steps}
    for name in set().union(*blanks.values()) - COUNTERS:
        holders = [table for table in tables if name in table.columns and 0 in table.columns[name].odd]
        if not holders:
            for table in tables if is_training_loss(name) else ():
                if name in blanks.get(id(table), ()):
                    table.columns.setdefault(name, _blank_column(name, table))
            continue
        held = [(table, _filled(table, name)) for table in holders]
        # A row with other metrics than those that always come with this one is of another kind.
        always = {n for n in holders[0].columns if all(_filled(t, n)[rows].all() for t, rows in held)}
        empty = []
        for table in (table for table in tables if name in blanks.get(id(table), ())):
            others = [_filled(table, other) for other in {name, *table.columns.keys() - always - COUNTERS}]
            empty.append((table, ~np.any(others, axis=0) & (table.steps != NO_STEP)))
        due = _due(held, empty, from_start=is_training_loss(name))
        for table, _ in empty if len(due) else ():
            if (rows := np.isin(table.order, due)).any():
                column = table.columns.setdefault(name, _blank_column(name, table))
                np.frombuffer(column.odd, np.uint8)[rows] = Odd.NAN
                column.last_odd[Odd.NAN] = Doubt("it is empty", is_nan=True)


def _blank_names(table: RowGroup) -> set[str]:
    absent = set(table.wording.header if table.wording else ()) - table.columns.keys()
    return absent | {name for name, column in table.columns.items() if Odd.BLANK in column.odd}


def _blank_column(name: str, table: RowGroup) -> Column:
    return Column(name, array("d", [np.nan]) * len(table.order), bytearray([Odd.BLANK]) * len(table.order))


def _filled(table: RowGroup, name: str) -> Rows:
    if name not in table.columns:
        return np.zeros(len(table.order), bool)
    return np.asarray(np.frombuffer(table.columns[name].odd, np.uint8) != Odd.BLANK)


def _due(held: list[tuple[RowGroup, Rows]], empty: list[tuple[RowGroup, Rows]], from_start: bool) -> Ints:
    """The places of those empty rows whose step has no value, unless the metric is sparse."""
    order = np.concatenate([table.order[rows] for table, rows in held + empty])
    sorting = order.argsort(kind="stable")
    steps = np.concatenate([table.steps[rows] for table, rows in held + empty])[sorting]
    has_value = sorting < sum(rows.sum() for _, rows in held)
    ticks = np.cumsum(np.diff(steps, prepend=steps[:1]) != 0)
    given = np.unique(ticks[has_value])
    is_dense = 2 * len(given) > ticks[-1] + 1 or 2 * np.count_nonzero(np.diff(given) == 1) > len(given) - 1
    is_due = ~np.isin(ticks, given) & ((ticks > given[0]) | (from_start & (steps > 0)))
    return np.asarray(order[sorting][is_due & is_dense])


def mark_stopped(tables: list[RowGroup], tracks: list[Found]) -> None:
    """All are of one rank and instance."""
    end = max(table.order[-1] for table in tables)
    tracks = [track for track in tracks if len(track.order) and track.series["metric"] not in COUNTERS]
    if early := [track for track in tracks if track.order[-1] < end and not track.series["problem"]]:
        clock = _Clock(tables, tracks)
        for track in early:
            track.series["problem"] = clock.why_stopped(track)


def _distinct(rising: Ints) -> Ints:
    return rising[np.diff(rising, prepend=-1) > 0]


class _Clock:
    def __init__(self, tables: list[RowGroup], tracks: list[Found]) -> None:
        order = np.concatenate([table.order for table in tables])
        sorting = order.argsort(kind="stable")
        steps = np.concatenate([table.steps for table in tables])[sorting]
        starts = steps == NO_STEP
        starts[0] = True
        starts[1:] |= steps[1:] != steps[:-1]
        self._starts, self._steps = order[sorting][starts], steps[starts]  # of each tick
        self._numbered = np.cumsum(self._steps != NO_STEP)
        self._tables = [(table, self._ticks(table.order)) for table in tables]
        shared = {id(table.order): ticks for table, ticks in self._tables}
        self._tracks = {
            track.series["metric"]: shared[id(track.order)]
            if id(track.order) in shared
            else self._ticks(track.order)
            for track in tracks
        }

    def _ticks(self, order: Ints) -> Ints:
        return _distinct(np.searchsorted(self._starts, order, "right") - 1)

    def why_stopped(self, track: Found) -> str:
        """Empty unless the metric was due again after its last value."""
        name = track.series["metric"]
        ticks = self._tracks[name]
        has_cadence = len(ticks) > 1
        if ticks[-1] == len(self._steps) - 1 or not (
            self._left_blank(track, ticks)
            or (has_cadence and self._overdue(ticks, track.counted_by))
            or ((has_cadence or name in _NEVER_ONCE) and self._left_behind(ticks))
        ):
            return ""
        if (last := self._steps[ticks[-1]]) == NO_STEP:
            return f"stops after {len(track.order)} values, while the lines that held it go on"
        end = self._steps[self._steps != NO_STEP][-1]
        return f"stops at step {last}, while the log goes on to step {end}" + " after a restart" * int(
            end <= last
        )

    def _left_blank(self, track: Found, ticks: Ints) -> bool:
        """Whether its only gaps come last, and not in a summary. Many writers turn NaN into null."""
        if track.first_blank is None or track.first_blank < self._starts[ticks[-1] + 1]:
            return False
        return not any(other[0] > ticks[-1] for other in self._tracks.values())

    def _overdue(self, ticks: Ints, counted_by: str) -> bool:
        """Whether one kind of line goes on past its cadence. Several summaries may each take a step."""
        if (last := self._steps[ticks[-1]]) == NO_STEP:
            return False
        gaps = np.diff(self._numbered[ticks])
        cadence = max(1, gaps.max() if gaps.min() == gaps.max() else 2 * gaps.max())
        for table, theirs in self._tables:
            steps = self._steps[theirs[theirs > ticks[-1]]]
            names = [name for name in table.numeric() if name in self._tracks]
            is_new = bool(names) and all(self._tracks[name][0] > ticks[-1] for name in names)
            is_evaluation = is_new or (table.wording and table.wording.phase not in ("", "train"))
            if table.counted_by != counted_by or (is_evaluation and len(steps) and steps[0] < last):
                continue  # a test that follows training may count its own steps from the beginning
            if len(np.unique(steps[steps > last])) > cadence + (is_new and any(map(is_result, names))):
                return True
        return False

    def _left_behind(self, ticks: Ints) -> bool:
        """Whether a metric that always came with this one has come again twice, or a full interval later."""
        before, last = int(self._steps[ticks[-2:][0]]), int(self._steps[ticks[-1]])
        for theirs in self._tracks.values():
            theirs = theirs[np.searchsorted(theirs, ticks[0]) :]
            if len(theirs) <= len(ticks) or not np.array_equal(theirs[: len(ticks)], ticks):
                continue
            alone = self._steps[theirs[len(ticks) :]]
            alone = alone[(alone == NO_STEP) == (last == NO_STEP)]
            # One line that brings a result of its own is a summary, and may count steps otherwise.
            closes = any(is_result(name) and own[0] == theirs[-1] for name, own in self._tracks.items())
            if len(alone) > 1 or (
                len(alone)
                and not closes
                and NO_STEP not in (before, last)
                and alone[0] >= last + max(last - before, 1)
            ):
                return True
        return False
