"""From rows to groups that have their steps and a name for each thing, less any settings."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from traingate.extract.clocks import choose_steps, follow_headings, follow_indents, whole_numbers
from traingate.extract.collect import RowGroup, collect
from traingate.extract.rows import UNNAMED, LikeRows, Row, metric_names
from traingate.extract.settings import without_settings
from traingate.extract.words import COUNTERS, EPOCHS


def reviewed(rows: Iterable[Row | LikeRows], own_names: bool) -> list[RowGroup]:
    tables = collect(rows, own_names)
    if own_names:
        for table in (table for table in tables if UNNAMED in table.columns):
            steps = whole_numbers(table.columns.pop(UNNAMED))
            table.steps = table.steps if steps is None else steps
    else:
        choose_steps(tables)
        tables = without_settings(tables)
        follow_indents(tables)
        follow_headings(tables)
        _set_apart(tables)
    return tables


def _set_apart(tables: list[RowGroup]) -> None:
    """Where things share a name, the finest series of training keeps it. The others get a word before it."""
    givers: dict[str, list[RowGroup]] = defaultdict(list)
    for table in tables:
        for name in table.numeric() if table.wording else ():
            givers[name].append(table)
    for name, rivals in givers.items():
        if len(rivals) < 2 or name in COUNTERS or name == "world_size":
            continue
        phases = {_phase(table, name) for table in rivals}
        mains = {
            phase: min(
                (t for t in rivals if _phase(t, name) == phase), key=lambda t: (_clock(t), -len(t.order))
            )
            for phase in phases
        }
        for table in rivals:
            words = [
                _phase(table, name) * (len(phases) > 1),
                _difference(table, mains[_phase(table, name)], name),
            ]
            if any(_only_one_says_train(table, other) for other in rivals):
                words = ["train"]
            words = [word for word in words if word and word[:3] not in (own[:3] for own in name.split("_"))]
            (new,) = metric_names((" ".join([*words, name]),))
            if words and new not in table.columns:
                table.columns = {new if old == name else old: column for old, column in table.columns.items()}


def _phase(table: RowGroup, name: str) -> str:
    """Unless it is training, or the name says it already."""
    assert table.wording
    return "" if table.wording.phase in ("train", *name.split("_")) else table.wording.phase


def _clock(table: RowGroup) -> int:
    return 2 if not table.counted_by else int(table.counted_by in EPOCHS)


def _difference(table: RowGroup, main: RowGroup, name: str) -> str:
    assert table.wording and main.wording
    if _clock(table) == 2 != _clock(main):
        # A last line of name=value with no step has always ended the series.
        return (
            "summary" if table.columns[name].own_name in table.wording.loose or table.wording.spaced else ""
        )
    if _clock(table) != _clock(main):
        return "epoch"
    words = [word for word in table.wording.label.split() if word not in main.wording.label.split()]
    words = words or ["summary"] * (table.wording.indented > main.wording.indented)
    if not words:
        return ""
    is_rival = _side_by_side(table, main) and (
        _clock(table) < 2 or abs(len(table.order) - len(main.order)) < 2
    )
    return words[-1] if is_rival and np.isfinite(table.columns[name].values).any() else ""


def _only_one_says_train(table: RowGroup, other: RowGroup) -> bool:
    """Then the other has no word to be named by."""
    assert table.wording and other.wording
    is_unmarked = not other.wording.phase and other.wording.label in table.wording.label
    return table.wording.phase == "train" and is_unmarked and _side_by_side(table, other)


def _side_by_side(one: RowGroup, other: RowGroup) -> bool:
    """Whether two kinds of line speak of the same steps, or take turns. Only then do their words matter."""
    if one.stream != other.stream or _clock(one) != _clock(other):
        return False
    few, many = sorted([one, other], key=lambda table: len(table.order))
    if _clock(one) == 2:
        return len(np.unique(np.searchsorted(many.order, few.order))) == len(few.order) > 1
    if few.epochs is not None and many.epochs is not None and not np.isin(few.epochs, many.epochs).all():
        return False
    return bool(np.isin(few.steps, many.steps).all())
