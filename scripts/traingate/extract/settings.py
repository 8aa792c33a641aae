"""Tells a log's echoed arguments, configuration and model from what the run measured."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from traingate.extract.collect import Table
from traingate.extract.words import COUNTERS, is_result, is_setting

_A_DUMP = 2  # so many settings together make their neighbours settings too


def without_settings(tables: list[Table]) -> list[Table]:
    """Only rows of a log with the trainer's own names are in question."""
    candidates = [table for table in tables if table.wording and table.wording.in_log]
    progress = [table for table in candidates if _is_progress(table)]
    others = [table for table in candidates if not _is_progress(table)]
    dumps = {
        table
        for neighbours in _stretches([table for table in others if table.numeric()])
        if len(neighbours) > 2 and sum(map(_settings, neighbours)) >= _A_DUMP
        for table in neighbours
    }
    # Where no line has a step, training starts with the first line of results.
    results = (
        table
        for table in others
        if 2 * _results(table) >= max(_settings(table), 1)
        and (table not in dumps or _is_plain(table) or _varies(table))
    )
    start = min((table.order[0] for table in progress or results), default=math.inf)
    logged = {name for table in progress for name in table.numeric()}
    dropped: set[Table] = set()
    for table in others:
        early, in_dump = table.order[-1] < start, table in dumps
        if not _is_echo(table, early, in_dump, training_follows=bool(progress)):
            if early:
                table.columns = {n: c for n, c in table.columns.items() if n not in logged or is_result(n)}
        elif "world_size" in table.columns and _is_plain(table) and not in_dump:
            # What the trainer says of its ranks is worth having, unless it is only a default.
            table.columns = {"world_size": table.columns["world_size"]}
        else:
            dropped.add(table)
    for table in candidates:
        _drop_non_metrics(table)
    return [table for table in tables if table not in dropped]


def _results(table: Table) -> int:
    return sum(map(is_result, table.numeric()))


def _settings(table: Table) -> int:
    """A learning rate that is printed only once is a setting even by itself."""
    return sum(is_setting(name) + (name in ("lr", "learning_rate")) for name in table.numeric())


def _varies(table: Table) -> bool:
    return any(len(np.unique(table.columns[name].values[:10_000])) > 1 for name in table.numeric())


def _is_progress(table: Table) -> bool:
    assert table.wording
    if not table.has_steps or not set(table.numeric()) - COUNTERS:
        return False
    if table.steps.min() != table.steps.max():
        return True
    if table.wording.echo:
        return _results(table) > _settings(table)
    return _settings(table) <= 2 + 2 * _results(table) and bool(_results(table) or _is_plain(table))


def _is_plain(table: Table) -> bool:
    """Whether it is written name=value, which programs print and prose does not."""
    assert table.wording
    names = (table.columns[name].own_name for name in table.numeric() if name not in COUNTERS)
    return not table.wording.echo and not table.wording.loose.issuperset(names)


def _is_echo(table: Table, early: bool, in_dump: bool, training_follows: bool) -> bool:
    assert table.wording
    results, settings = _results(table), _settings(table)
    if not table.numeric():  # it may show that steps go on, or that a rank printed no number
        return early and training_follows and bool(table.columns)
    if table.wording.echo:
        return results <= settings or (early and in_dump)
    if not early:
        return not (results or _is_plain(table) or _varies(table)) and (in_dump or settings > 0)
    if _is_plain(table) and not (table.wording.spaced and (training_follows or table.wording.label)):
        if results:
            return training_follows and (in_dump or settings > 2 * results)
        return not _varies(table) and (in_dump or settings >= _A_DUMP)
    if results:
        return settings > results or (in_dump and not table.wording.phase)
    return training_follows or len(table.order) < 3 or not _varies(table)


def _stretches(tables: list[Table]) -> Iterator[list[Table]]:
    """Tables whose first rows follow one another, and are written alike."""
    breaks, end = 0, -1

    def stretch(table: Table) -> tuple[int, bool, bool]:
        nonlocal breaks, end
        assert table.wording
        breaks += table.order[0] > end + 3
        end = table.order[0]
        return breaks, bool(table.wording.loose), table.wording.spaced

    return (list(found) for _, found in groupby(tables, stretch))


def _drop_non_metrics(table: Table) -> None:
    """After a colon, text is prose unless the same kind of line has a number there, or beside it."""
    assert table.wording
    numeric = table.numeric()
    for name, column in list(table.columns.items()):
        loose = column.own_name in table.wording.loose
        is_default = name == "world_size" and (loose or table.wording.spaced or (column.values < 1).any())
        if is_default or (loose and name not in numeric and not (table.has_steps and numeric)):
            del table.columns[name]
