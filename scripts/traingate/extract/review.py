"""From rows to groups that have their steps and a name for each thing, less any settings."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from traingate.extract.clocks import choose_steps, follow_headings, whole_numbers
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
        phases = {_phase(table) for table in rivals}
        mains = {
            phase: min((t for t in rivals if _phase(t) == phase), key=lambda t: (_clock(t), -len(t.order)))
            for phase in phases
        }
        for table in rivals:
            words = [_phase(table) * (len(phases) > 1), _difference(table, mains[_phase(table)], name)]
            words = [word for word in words if word and word[:3] not in (own[:3] for own in name.split("_"))]
            (new,) = metric_names((" ".join([*words, name]),))
            if words and new not in table.columns:
                table.columns = {new if old == name else old: column for old, column in table.columns.items()}


def _phase(table: RowGroup) -> str:
    assert table.wording
    return "" if table.wording.phase == "train" else table.wording.phase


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
    if not words or _clock(table) == 2 or table.stream != main.stream:
        return ""
    # Other words matter only where both kinds of line speak of the same steps.
    same_steps = np.isin(table.steps, main.steps).all()
    if table.epochs is not None and main.epochs is not None:
        same_steps &= np.isin(table.epochs, main.epochs).all()
    return words[-1] if same_steps and np.isfinite(table.columns[name].values).any() else ""
