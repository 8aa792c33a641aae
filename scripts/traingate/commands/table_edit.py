"""Writing values into a table of expected ones. Other rows, comments and titles stay as they are."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from traingate.checks.expected_table import ALIASES, RowIndex, column_name, step_column
from traingate.checks.golden import is_table
from traingate.commands.edits import text_of
from traingate.errors import UserError
from traingate.records.cells import is_number, shown_marks
from traingate.records.summary import Params, as_text
from traingate.records.table import read_table, safe_cell

_REASON = -1  # Its column is placed last, once all others are known.


class TableEdit:
    def __init__(self, path: Path) -> None:
        table = read_table(path) if path.exists() and path.stat().st_size else None
        self.path, self.is_new = path, table is None
        self.lines = text_of(path).removesuffix("\n").split("\n") if table else [""]
        self.delimiter = table.delimiter if table else ","
        self.header = list(table.header) if table else []
        self.width = len(self.header)
        self.header_line = table.header_line if table else 1
        self.saved = {row.line: row.cells for row in table.rows} if table else {}
        self.rows = [dict(enumerate(cells)) for cells in self.saved.values()]
        self.index = RowIndex(self.rows, lambda row, column: _spellings(row.get(column, "")))
        self.decimal_comma = shown_marks(cell for cells in self.saved.values() for cell in cells) == {","}

    def put(
        self,
        where: Mapping[str, str],
        keys: Params,
        needed: list[str],
        values: Mapping[str, float],
        reason: str,
    ) -> None:
        """The row gets every key that the table has a column for, and those in `needed` in any case.

        `values` are by step, or under "" for a single one.
        """
        if not self.is_new and not is_table({**where, "file": str(self.path)}) and not self._has_reasons():
            raise UserError(f"{self.path}: is not a table; replace it with the same file of a good run")
        wanted: dict[int, str] = {}
        if "row" in where:
            self.header[:1] = self.header[:1] or ["name"]
            wanted[0] = where["row"]
        known = {column_name(axis): value for axis, value in keys.items()}
        for axis in needed:
            if column_name(axis) not in (_key_name(name, known) for name in self.header):
                self.header.append(axis)
        for index, name in enumerate(_key_name(name, known) for name in self.header):
            if (name in known or name == "variant") and name != column_name(where["column"]):
                wanted.setdefault(index, as_text(known.get(name, "")))
        step = step_column(list(map(column_name, self.header)), wanted)
        if step is None and any(values):
            step = self._column("step")
        column = self._column(where["column"])

        near = self.index.near({i: _spellings(cell) for i, cell in wanted.items()})
        own = [row for row in near if all(_same(row.get(i, ""), cell) for i, cell in wanted.items())]
        own = own or self._copies_of_looser_rows(near, wanted, {column, step})
        by_step = {row.get(step, "") if step is not None else "": row for row in own}
        for row in own:
            row[column] = ""  # The new curve may be shorter.
        for at, value in values.items():
            if at not in by_step:
                by_step[at] = wanted | ({} if step is None else {step: at})
                self.rows.append(by_step[at])
            row = by_step[at]
            row[column] = self._number(value)
            row[_REASON] = safe_cell(reason)

    def _has_reasons(self) -> bool:
        return "reason" in map(column_name, self.header)

    def _copies_of_looser_rows(
        self, near: list[dict[int, str]], wanted: dict[int, str], own: set[int | None]
    ) -> list[dict[int, str]]:
        """A new row hides the rows that fitted before, so it takes over the values of other columns."""
        fitting: dict[int, list[dict[int, str]]] = {}
        for row in near:
            given = [index for index in wanted if row.get(index)]
            if all(_same(row[index], wanted[index]) for index in given):
                fitting.setdefault(len(given), []).append(row)
        copies = [
            row | wanted
            for row in (fitting[max(fitting)] if fitting else [])
            if any(is_number(cell) for index, cell in row.items() if index not in {*own, *wanted})
        ]
        self.rows += copies
        return copies

    def text(self) -> str:
        reason = self._column("reason")
        rows = [
            [
                row.get(_REASON, row.get(i, "")) if i == reason else row.get(i, "")
                for i in range(len(self.header))
            ]
            for row in self.rows
        ]
        lines = list(self.lines)
        old = {self.header_line: self.header[: self.width], **self.saved}
        for (number, saved), cells in reversed(list(zip(old.items(), [self.header, *rows], strict=False))):
            reader = csv.reader(
                (lines[at] for at in range(number - 1, len(lines))),
                delimiter=self.delimiter,
                skipinitialspace=True,
            )
            count = len(next(reader))
            last = number - 1 + reader.line_num
            if count and cells[: self.width] == saved and count <= self.width:
                lines[last - 1] += self._line(["", *cells[count:]]) if cells[count:] else ""
            elif cells != saved:
                lines[number - 1 : last] = [self._line(cells)]
        return "".join(
            f"{line}\n" for line in lines + [self._line(cells) for cells in rows[len(self.saved) :]]
        )

    def _column(self, name: str) -> int:
        names = [column_name(own) for own in self.header]
        if column_name(name) in names:
            return names.index(column_name(name))
        self.header.append(name)
        return len(names)

    def _number(self, value: float) -> str:
        text = repr(value).removesuffix(".0")
        # 1.234 could be read as a thousand and more, unless commas separate the columns.
        if (self.delimiter != "," or self.decimal_comma) and text[-4:-3] == "." and "e" not in text:
            text += "0"
        return text.replace(".", ",") if self.decimal_comma else text

    def _line(self, cells: list[str]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self.delimiter, lineterminator="\n").writerow(cells)
        return line.getvalue().removesuffix("\n")


def _key_name(heading: str, known: Params) -> str:
    name = column_name(heading)
    return name if name in known else ALIASES.get(name, name)


def _spellings(cell: str) -> list[str | float]:
    try:
        return [cell.lower(), float(cell.replace(",", "."))]
    except ValueError:
        return [cell.lower()]


def _same(cell: str, wanted: str) -> bool:
    try:
        return cell.lower() == wanted.lower() or float(cell.replace(",", ".")) == float(wanted)
    except ValueError:
        return False
