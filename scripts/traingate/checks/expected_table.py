"""Tables of expected values, keyed by site, compiler, tier and axes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from typing import Generic, TypeVar
from unicodedata import normalize

from traingate.errors import UserError, did_you_mean
from traingate.extract.words import COUNTERS
from traingate.records.cells import is_number
from traingate.records.summary import Params, Scalar, as_text, describe
from traingate.records.table import Table, TableRow, read_table

STEP_COLUMNS = ("step", "epoch", "epoch_number")
ALIASES = {"compiler": "variant", "cluster": "site"}
_NOTES = re.compile("(reason|note|comment|remark|description|date|commit|build|owner|author|source|unit)s?|")
Row = TypeVar("Row")


class RowIndex(Generic[Row]):
    """Finds the few rows that may fit a case, so that a long table is not read through for each case.

    `spellings` gives all that a row's cell may stand for, and "" for an empty one. Rows may be appended.
    """

    def __init__(self, rows: Sequence[Row], spellings: Callable[[Row, int], Iterable[Scalar]]) -> None:
        self._rows, self._spellings = rows, spellings
        self._places: defaultdict[tuple[int, Scalar], list[int]] = defaultdict(list)
        self._indexed: defaultdict[int, int] = defaultdict(int)

    def near(self, wanted: Mapping[int, Iterable[Scalar]]) -> list[Row]:
        """In their order. `wanted` has the spellings of each key, by its column."""
        for column in wanted:
            for place in range(self._indexed[column], len(self._rows)):
                for spelling in self._spellings(self._rows[place], column):
                    self._places[column, spelling].append(place)
            self._indexed[column] = len(self._rows)
        choices = [[self._places[column, one] for one in {"", *own}] for column, own in wanted.items()]
        if not choices:
            return list(self._rows)
        fewest = min(choices, key=lambda lists: sum(map(len, lists)))
        return [self._rows[place] for place in sorted(set[int]().union(*fewest))]


def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.strip().lower())


def lookup(
    where: Mapping[str, str], keys: Params, measured: Collection[str] | None = None
) -> float | dict[int, float] | None:
    """The value or curve of the most specific row that fits. An empty key cell fits all.

    None for a trainer's own CSV file, which has no keys and tells its rows apart by a further count.
    Given the names of what is `measured`, any other column that may be meant as a key is refused.
    """
    path = Path(where["file"])
    table = _table(path)
    header = [column_name(name) for name in table.header]
    if header.count(wanted := column_name(where["column"])) != 1:
        hint = did_you_mean(wanted, header) if wanted not in header else "; it has several"
        raise UserError(f"{path}: needs one column {where['column']!r}{hint}")
    column = header.index(wanted)
    known = {column_name(axis): value for axis, value in keys.items()}
    names = [name if name in known else ALIASES.get(name, name) for name in header]
    by_index: dict[int, Scalar] = {
        i: known[name] for i, name in enumerate(names) if name in known and i != column
    }
    by_index |= {i: None for i, name in enumerate(names) if name == "variant" and name not in known}
    if "row" in where:
        by_index[0] = where["row"]
    step = step_column(header, by_index)
    taken = (step, column, 0 if "row" in where and names[0] not in known else None)
    _refuse_misspelt_keys(table, {i: name for i, name in enumerate(names) if i not in taken}, known)

    fitting: dict[int, list[TableRow]] = {}
    mistyped: dict[int, str] = {}
    wanted_keys = {i: (key, as_text(key).lower(), _letters(as_text(key))) for i, key in by_index.items()}
    for row in _index(table).near(wanted_keys):
        given = {i: cell for i in by_index if (cell := row.cells[i].strip())}
        others = [(cell, by_index[i]) for i, cell in given.items() if not _fits(table, row, i, by_index[i])]
        if not others:
            fitting.setdefault(len(given), []).append(row)
        elif all(isinstance(key, str) and _letters(key) == _letters(cell) for cell, key in others):
            mistyped[len(given)] = f"{path}:{row.line}: {others[0][0]!r} is not quite {others[0][1]!r}"
    if fitting and max(mistyped, default=0) > max(fitting):
        raise UserError(f"{mistyped[max(mistyped)]}; correct it, or give this case a row of its own")
    best = fitting[max(fitting)] if fitting else []
    if not (filled := [row for row in best if row.cells[column].strip()]):
        looked_for = describe({table.header[i]: value for i, value in by_index.items()})
        place, cause = (f"{path}:{best[0].line}", "; its cell is empty") if best else (path, "")
        raise UserError(f"{place}: no expected {where['column']}{looked_for and ' for '}{looked_for}{cause}")
    if measured is not None and "row" not in where and (by_index or COUNTERS.isdisjoint(header)):
        harmless = {*map(column_name, measured), *STEP_COLUMNS, *COUNTERS}
        strays = [i for i, name in enumerate(header) if i not in (column, *by_index) and name not in harmless]
        _refuse_strays(table, strays, column, filled, [key for key in known if key not in names])
    values: dict[int | None, float] = {}
    for row in filled:
        at = int(_finite(table, row, step)) if step is not None and row.cells[step].strip() else None
        if at in values or (values and None in (at, *values)):
            if not by_index and any(name in COUNTERS for i, name in enumerate(header) if i != step):
                return None
            raise UserError(f"{path}:{row.line}: an earlier row fits {describe(keys)} just as well")
        values[at] = _finite(table, row, column)
    return values[None] if None in values else {at: value for at, value in values.items() if at is not None}


def step_column(header: list[str], keys: Container[int]) -> int | None:
    """`header` holds column names. A step says more than an epoch beside it."""
    found = (i for name in STEP_COLUMNS for i, own in enumerate(header) if own == name and i not in keys)
    return next(found, None)


def _refuse_misspelt_keys(table: Table, columns: dict[int, str], known: Params) -> None:
    """A column that is no key is ignored, so its rows would fit every case."""
    spellings = {alias: known.get(name, "") for alias, name in ALIASES.items()} | known
    unused = [name for name in spellings if ALIASES.get(name, name) not in columns.values()]
    for index, name in columns.items():
        if name in spellings or name in ("variant", "reason") or table.header[index].strip().startswith("#"):
            continue
        cells = _kinds_of_cells(table, index)
        for near in get_close_matches(name, unused, cutoff=0.66) if cells else []:
            if all(_could_be(cell, spellings[near]) for cell in cells):
                raise UserError(
                    f"{table.path}:{table.header_line}: the column {table.header[index]!r} is no key of this "
                    f"suite; did you mean {near!r}?"
                )


def _refuse_strays(
    table: Table, columns: list[int], own: int, rows: list[TableRow], unused: list[str]
) -> None:
    """Rows that fit only because such a column is ignored. Fractions beside the value are other values."""
    for index in columns:
        name = table.header[index].strip()
        if name.startswith("#") or _NOTES.fullmatch(column_name(name)):
            continue
        are_values = all(is_number(cell) and not cell.isdecimal() for cell in _kinds_of_cells(table, index))
        if are_values and (index > own or set(unused) <= {"site", "tier", "ranks", "repeat"}):
            continue
        for row in (row for row in rows if row.cells[index].strip()):
            raise UserError(
                f"{table.path}:{row.line}: the column {name!r} is no key of this suite, so this row fits "
                f"any {name}. Name it after a key ({', '.join(unused)}), or '#{name}' to have it ignored"
            )


def _letters(text: str) -> str:
    return column_name(normalize("NFKC", text)).strip("_")


def _could_be(cell: str, key: Scalar) -> bool:
    if isinstance(key, bool) or not isinstance(key, int | float):
        return not is_number(cell)
    return cell.isdecimal() if isinstance(key, int) else is_number(cell)


@cache
def _table(path: Path) -> Table:
    if not path.is_file():
        raise UserError(f"{path}: no such table; `traingate accept` can write it from this build")
    return read_table(path)


@cache
def _kinds_of_cells(table: Table, column: int) -> list[str]:
    """One for each kind that the column holds: whole numbers, other numbers and text."""
    cells = (cell for row in table.rows if (cell := row.cells[column].strip()))
    return list({(is_number(cell), cell.isdecimal()): cell for cell in cells}.values())


@cache
def _index(table: Table) -> RowIndex[TableRow]:
    return RowIndex(table.rows, partial(_spellings, table))


def _spellings(table: Table, row: TableRow, column: int) -> set[Scalar]:
    found: set[Scalar] = {(cell := row.cells[column].strip()).lower(), _letters(cell)}
    with suppress(UserError):
        found.add(table.number(row, column))
    return found


def _finite(table: Table, row: TableRow, column: int) -> float:
    value = table.number(row, column)
    if value is None or not math.isfinite(value):
        raise UserError(f"{table.path}:{row.line}: {row.cells[column]!r} is not a finite number")
    return value


def _fits(table: Table, row: TableRow, column: int, value: Scalar) -> bool:
    if row.cells[column].strip().lower() == as_text(value).lower():
        return True
    try:
        return isinstance(value, int | float) and table.number(row, column) == value
    except UserError:
        return False
