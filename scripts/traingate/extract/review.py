"""From rows to tables that have their steps and names, less any settings."""

from collections.abc import Iterable

from traingate.extract.clocks import choose_steps, follow_headings, whole_numbers
from traingate.extract.collect import Table, collect
from traingate.extract.naming import set_apart
from traingate.extract.rows import UNNAMED, Row, Run
from traingate.extract.settings import without_settings


def reviewed(rows: Iterable[Row | Run], own_names: bool) -> list[Table]:
    tables = collect(rows, own_names)
    if own_names:
        for table in (table for table in tables if UNNAMED in table.columns):
            steps = whole_numbers(table.columns.pop(UNNAMED))
            table.steps = table.steps if steps is None else steps
    else:
        choose_steps(tables)
        tables = without_settings(tables)
        follow_headings(tables)
        set_apart(tables)
    return tables
