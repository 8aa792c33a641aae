"""From rows to tables that have their steps and names, less any settings."""

from collections.abc import Iterable

from traingate.extract.clocks import choose_steps, follow_headings
from traingate.extract.collect import Table, collect
from traingate.extract.naming import set_apart
from traingate.extract.rows import Row, Run
from traingate.extract.settings import without_settings


def reviewed(rows: Iterable[Row | Run], own_names: bool) -> list[Table]:
    tables = collect(rows, own_names)
    if not own_names:
        choose_steps(tables)
        tables = without_settings(tables)
        follow_headings(tables)
        set_apart(tables)
    return tables
