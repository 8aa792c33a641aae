"""Find shifts of level in each column of numbers. The first column names the builds, oldest first.

An index counts the rows from 0, and is that of the first build at the new level.
A suspect is a change in the last ten builds that is too weak to be sure of yet.
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from itertools import pairwise

from traingate.errors import UserError
from traingate.records.cells import MISSING, is_number
from traingate.records.table import Table, read_table
from traingate.report.words import one_line

MAX_ROWS = 20_000
MAX_CELLS = 2_000_000
MAX_WORK = 2e9  # columns times rows squared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.csv")
    parser.add_argument("--json", action="store_true", help="print the changes of each column as JSON")


def main(arguments: argparse.Namespace) -> int:
    import numpy as np

    from traingate.stats.changes import SHORTEST_SERIES, find_changes

    table = read_table(arguments.file)
    series = _series(table)
    short = {name for name, values in series.items() if sum(map(math.isfinite, values)) < SHORTEST_SERIES}
    builds = [row.cells[0] for row in table.rows]
    if len(builds) >= SHORTEST_SERIES and _newest_first(builds):
        raise UserError(
            f"{table.path}: the builds run from {builds[0]!r} back to {builds[-1]!r}; put the oldest first"
        )
    found = dict(zip(series, find_changes(np.array(list(series.values()))), strict=True))
    if arguments.json:
        keys = ("index", "before", "after", "suspect")
        listed = {
            name: [
                {key: getattr(shift, key) for key in keys} | {"build": builds[shift.index]}
                for shift in shifts
            ]
            for name, shifts in found.items()
        }
        print(json.dumps(listed))
        return 0
    for name, shifts in found.items():
        for shift in shifts:
            remark = " (suspect)" if shift.suspect else ""
            where = f"at build {one_line(builds[shift.index])}{remark}"
            print(f"{one_line(name)}: {shift.before:.6g} to {shift.after:.6g} {where}")
        if not shifts:
            print(f"{one_line(name)}: {'too few values to tell' if name in short else 'no change'}")
    return 0


def _newest_first(builds: list[str]) -> bool:
    """Read that way round, every change would point the wrong way and name the wrong build."""
    if not all(re.fullmatch(r"\d{1,20}|\d{4}-\d\d-\d\d.{0,30}", build) for build in builds):
        return False
    order = [[int(part) for part in re.findall(r"\d+", build)] for build in builds]
    return order[0] > order[-1] and all(earlier >= later for earlier, later in pairwise(order))


def _series(table: Table) -> dict[str, list[float]]:
    rows, width = len(table.rows), len(table.header)
    if rows > MAX_ROWS or rows * width > MAX_CELLS or (width - 1) * rows**2 > MAX_WORK:
        limit = min(MAX_ROWS, MAX_CELLS // width, int(math.sqrt(MAX_WORK / max(width - 1, 1))))
        raise UserError(f"{table.path}: {rows:,} rows; with {width:,} columns the limit is {limit:,}")
    columns = [column for column in range(1, width) if _holds_numbers(table, column)]
    if not rows or not columns:
        raise UserError(f"{table.path}: needs a column that names the builds, then columns of numbers")
    names = [table.header[column] or f"column {column + 1}" for column in columns]
    if (repeated := Counter(names).most_common(1)[0])[1] > 1:
        raise UserError(f"{table.path}:{table.header_line}: the column {repeated[0]!r} is repeated")
    return {
        name: [math.nan if (value := table.number(row, column)) is None else value for row in table.rows]
        for name, column in zip(names, columns, strict=True)
    }


def _holds_numbers(table: Table, column: int) -> bool:
    """Some commit hashes read as numbers, so most cells decide. A stray word among numbers is an error."""
    cells = [cell for row in table.rows[:200] if (cell := row.cells[column]).lower() not in MISSING]
    if 2 * sum(map(is_number, cells)) >= len(cells):
        return bool(cells or table.header[column])
    print(f"traingate: the column {table.header[column]!r} holds text, and is left out", file=sys.stderr)
    return False
