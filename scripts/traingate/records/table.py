"""The one reader of CSV, as programs write it and as people and spreadsheets save it."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from traingate.errors import UserError
from traingate.records.cells import MISSING, Ambiguous, cell_number, is_number, shown_marks
from traingate.records.text import decode_strictly

MAX_BYTES = 64 * 2**20
_HEAD_LINES = 60  # the layout is worked out from these
_RULE = re.compile(r"[-=_*: ]*")
_UNIT = re.compile(r"[(\[].*[)\]]|%|[mµun]?s|sec|seconds|min|h|[KMG]i?B|\S+/s|units?|-|")


class TableRow(NamedTuple):
    line: int
    cells: list[str]  # stripped, and one for each column


class TableStream:
    """Finds the separator and the header in the first lines. Iterating reads the rows, once."""

    def __init__(self, lines: Iterable[str], path: str | os.PathLike[str]) -> None:
        self.path = path
        lines = iter(lines)
        head = list(islice(lines, _HEAD_LINES))
        self.delimiter = _delimiter(head)
        rows = self._split(chain(head, lines))
        first = list(islice(rows, _HEAD_LINES))
        at = _header_index([row.cells for row in first])
        if at is None:
            raise UserError(f"{path}: has no header row that names its columns")
        self.header_line = first[at].line
        self.header = _names(first[at].cells)
        body = first[at + 1 :]
        if body and all(map(_UNIT.fullmatch, body[0].cells)):
            del body[0]
        self.sample = list(self._data(body))
        self._rest = self._data(rows)
        self._marks: dict[int, str | None] = {}

    def __iter__(self) -> Iterator[TableRow]:
        return chain(self.sample, self._rest)

    def cell_number(self, row: TableRow, column: int) -> str | None:
        """A cell as float() reads it, or None if it is no number. Raises UserError if it is ambiguous."""
        cell = row.cells[column]
        try:
            try:
                return cell_number(cell, None)
            except Ambiguous:
                if column not in self._marks:
                    self._marks[column] = self._mark(column)
                mark = self._marks[column]
                return cell_number(cell, mark or ("." if "." in cell and self.delimiter != ";" else None))
        except Ambiguous as error:
            raise UserError(f"{self.place(row, column)}: {error}") from None

    def place(self, row: TableRow, column: int) -> str:
        return f"{self.path}:{row.line}: column {self.header[column]!r}"

    def _mark(self, column: int) -> str | None:
        marks = shown_marks(row.cells[column] for row in self.sample)
        marks = marks or shown_marks(cell for row in self.sample for cell in row.cells)
        return marks.pop() if len(marks) == 1 else None

    def _split(self, lines: Iterable[str]) -> Iterator[TableRow]:
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if reader.line_num - line > _HEAD_LINES or _swallowed_rows(cells, reader.line_num - line):
                    raise UserError(f"{self.path}:{line}: a quotation mark is never closed")
                yield TableRow(line, [cell.strip() for cell in cells])
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.path}:{line}: not CSV ({error})") from None

    def _data(self, rows: Iterable[TableRow]) -> Iterator[TableRow]:
        width = len(self.header)
        names = [name.lower() for name in self.header]
        known = set(names) - {""}
        for line, cells in rows:
            if _RULE.fullmatch("".join(cells)):
                continue
            if cells[0].startswith("#") and not any(map(is_number, cells[1:])):
                continue
            if cells[0].lower() in known or not cells[0] or not cells[0][-1].isdigit():
                again = [name.lower() for name in _names(cells)]
                if again == names:
                    continue
                if len(known.intersection(again)) > max(1, len(known) // 2):
                    raise UserError(f"{self.path}:{line}: a second header, with other columns than the first")
            if any(cells[width:]):
                raise UserError(
                    f"{self.path}:{line}: has {len(cells)} cells, but the header on line {self.header_line} "
                    f"has {width}; put quotation marks round a value that holds {self.delimiter!r}"
                )
            yield TableRow(line, cells[:width] + [""] * (width - len(cells)))


class Table(TableStream):
    """A whole table, with `header` and `rows`."""

    def __init__(self, lines: Iterable[str], path: str | os.PathLike[str]) -> None:
        super().__init__(lines, path)
        self.rows = self.sample = list(self)

    def number(self, row: TableRow, column: int) -> float | None:
        """None for an empty cell or N/A. Raises UserError for other text and for an ambiguous number."""
        if row.cells[column].lower() in MISSING:
            return None
        if (text := self.cell_number(row, column)) is None:
            raise UserError(f"{self.place(row, column)}: {row.cells[column][:60]!r} is not a number")
        return float(text)


def read_table(path: str | os.PathLike[str]) -> Table:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path}: a table may have at most {MAX_BYTES >> 20} MB")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path}: is a workbook; save it as CSV")
    text = decode_strictly(content, path).replace("\0", "")
    return Table((line + "\n" for line in text.split("\n")), path)


def safe_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula. Quoting is left to the CSV writer.

    >>> safe_cell("=1+1"), safe_cell("-0.5"), safe_cell("loss")
    ("'=1+1", '-0.5', 'loss')
    """
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not re.fullmatch(r"-\d+(?:\.\d+)?(?:e[-+]?\d+)?", text) else text


def _swallowed_rows(cells: list[str], further_lines: int) -> bool:
    """Whether a quoted cell ran to the end of the file, which the csv module lets pass."""
    return bool(cells) and sum(cell.count("\n") for cell in cells) > further_lines > 0


def _delimiter(head: list[str]) -> str:
    if head and (declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', head[0], re.IGNORECASE)):
        return declared[1]

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return False, 0
        rows = [row for row in rows if len(row) > 1]
        width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
        # Decimal commas split the rows of numbers evenly too, but not the header.
        named = any(len(row) >= width - 1 and not any(map(is_number, row)) for row in rows)
        return named, count

    best = max("\t;,|", key=fit)
    return best if fit(best)[1] else ","


def _header_index(rows: list[list[str]]) -> int | None:
    """The fullest row of text above the numbers. Titles and notes are narrower, or set off by a gap."""
    widest = max(map(len, map(_names, rows)), default=0)
    extents = Counter(min(len(cells), widest) for cells in rows if any(map(is_number, cells)))
    width = max(extents, key=lambda extent: (extents[extent], extent), default=0)
    best, most, gap = None, 0, False
    for index, cells in enumerate(rows):
        filled = {cell for cell in cells if cell}
        numbers = sum(map(is_number, filled))
        if _RULE.fullmatch("".join(cells)):
            gap = True
        elif cells[0].lower().startswith("sep="):
            continue
        elif numbers and best is not None and len(_names(rows[best])) >= width:
            break
        elif numbers * 2 >= len(filled) or (numbers and most > 1):
            continue
        elif len(filled) > most or (gap and len(filled) == most and extents and not filled <= MISSING):
            best, most = index, len(filled)
            gap = most == 1 or cells[0].startswith("#")  # a title or a remark may be as wide as the header
    return best


def _names(cells: list[str]) -> list[str]:
    names = list(cells)
    while names and not names[-1]:
        names.pop()
    if names:
        names[0] = names[0].removeprefix("\ufeff").removeprefix("# ")  # NumPy writes its header as a comment
    return names
