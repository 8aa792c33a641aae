"""Tells a log's echoed arguments, configuration and model from what the run measured."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np

from traingate.extract.collect import RowGroup
from traingate.extract.rows import Wording
from traingate.extract.words import COUNTERS, is_result, is_setting

_A_DUMP = 2  # so many settings together make their neighbours settings too


class _Lines:
    """What speaks for and against one kind of line."""

    def __init__(self, table: RowGroup, wording: Wording) -> None:
        self.table, self.wording = table, wording
        self.names = [name for name in table.numeric() if name not in COUNTERS] or table.numeric()
        self.results = sum(map(is_result, self.names))
        # A learning rate that does not change is a setting even by itself.
        self.settings = sum(is_setting(name) + (name in ("lr", "learning_rate")) for name in self.names)
        # Programs print name=value, and prose does not.
        own_names = [table.columns[name].own_name for name in self.names]
        self.is_plain = not (wording.echo or wording.loose.issuperset(own_names))
        self.in_dump = False

    @cached_property
    def is_measured(self) -> bool:
        """A measurement is new nearly every time. Settings repeat, even over the runs in one file."""
        samples = (self.table.columns[name].values[:100] for name in self.names if not is_setting(name))
        new = sum(len(np.unique(sample)) > max(len(sample) / 2, 2 - bool(self.results)) for sample in samples)
        return new > 0 and 4 * new >= len(self.names)

    def is_progress(self) -> bool:
        steps = self.table.steps
        if not self.table.has_steps or COUNTERS.issuperset(self.names):
            return False
        if steps.min() != steps.max():
            return self.settings < max(6, 3 * self.results) or self.is_measured
        if self.wording.echo:
            return self.results > self.settings
        return self.settings <= 2 + 2 * self.results and (self.results > 0 or self.is_plain)

    def is_echo(self, start: float, end: float) -> bool:
        """Training starts and ends at these rows. It has no end if no line has a step."""
        order, wording, results, settings = self.table.order, self.wording, self.results, self.settings
        early, closing = order[-1] < start, order[0] > end
        before_steps = early and end < math.inf
        if not self.names:  # it may show that steps go on, or that a rank printed no number
            return bool(self.table.columns) and (before_steps or wording.echo)
        if self.is_measured and not before_steps and (len(order) > 10 or not (self.in_dump or wording.echo)):
            return False
        if self.is_plain and not (wording.spaced and (end < math.inf or wording.label)):
            if results:
                return before_steps and (self.in_dump or settings > 2 * results)
            return (self.in_dump and not closing) or (settings >= _A_DUMP and (early or len(self.names) > 2))
        if wording.echo:
            return (
                results <= settings
                or (self.in_dump and not closing)
                or (len(order) > 2 and not self.is_measured)
            )
        if 4 * results >= len(self.names):
            return not closing and (settings > 2 * results or (self.in_dump and not wording.phase))
        return not closing or self.in_dump or settings > 0


def without_settings(tables: list[RowGroup]) -> list[RowGroup]:
    """Only rows of a log with the trainer's own names are in question."""
    kinds = [_Lines(table, table.wording) for table in tables if table.wording and table.wording.in_log]
    progress = [kind for kind in kinds if kind.is_progress()]
    others = [kind for kind in kinds if not kind.is_progress()]
    for neighbours in _stretches([kind for kind in others if kind.names]):
        if (
            len(neighbours) > 2
            and sum(kind.settings for kind in neighbours if not kind.is_measured) >= _A_DUMP
        ):
            is_dump = 2 * sum(kind.is_measured for kind in neighbours) < len(neighbours)
            for kind in neighbours:
                kind.in_dump = is_dump
    # Where no line has a step, training starts with the first results.
    results = (kind for kind in others if 2 * kind.results >= max(kind.settings, 1) and not kind.in_dump)
    start = min((kind.table.order[0] for kind in progress or results), default=math.inf)
    end = max((kind.table.order[-1] for kind in progress), default=math.inf)
    logged = {name for kind in progress for name in kind.names}
    dropped: set[RowGroup] = set()
    for kind in others:
        table = kind.table
        is_familiar = 2 * len(logged.intersection(kind.names)) >= len(kind.names) > 0
        is_familiar |= any(map(is_result, logged.intersection(table.columns) - {*kind.names}))
        if is_familiar and table.has_steps and table.order[0] > start and not kind.wording.echo:
            continue  # a step that is worded unlike the others, as when the run diverges
        if not kind.is_echo(start, end):
            if table.order[-1] < start:
                table.columns = {n: c for n, c in table.columns.items() if n not in logged or is_result(n)}
        elif "world_size" in table.columns and kind.is_plain and not kind.in_dump:
            # What the trainer says of its ranks is worth having, unless it is only a default.
            table.columns = {"world_size": table.columns["world_size"]}
        else:
            dropped.add(table)
    for kind in kinds:
        _drop_non_metrics(kind)
    return [table for table in tables if table not in dropped]


def _stretches(kinds: list[_Lines]) -> Iterator[list[_Lines]]:
    """Kinds whose first lines follow one another, and are written alike."""
    breaks, end = 0, -1

    def stretch(kind: _Lines) -> tuple[int, bool]:
        nonlocal breaks, end
        breaks += kind.table.order[0] > end + 12  # lines of text may stand between
        end = kind.table.order[0]
        return breaks, kind.is_plain and not kind.wording.spaced

    return (list(found) for _, found in groupby(kinds, stretch))


def _drop_non_metrics(kind: _Lines) -> None:
    """After a colon, text is prose unless the same kind of line has a number there, or beside it."""
    table, numeric = kind.table, kind.table.numeric()
    for name, column in list(table.columns.items()):
        loose = column.own_name in kind.wording.loose
        is_default = name == "world_size" and (loose or kind.wording.spaced or (column.values < 1).any())
        if is_default or (loose and name not in numeric and not (table.has_steps and numeric)):
            del table.columns[name]
