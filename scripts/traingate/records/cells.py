"""Which decimal mark a table's cells use. The numbers themselves are left to `numbers`."""

import re
import unicodedata
from collections.abc import Iterable

from traingate.records import numbers

MISSING = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "none", "null"})

_CELL = re.compile(r"([-+]?)(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?( ?(?:%|[^\W\d_]+(?:/[^\W\d_]+)*))?")
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d+)?"),
}
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)


class Ambiguous(ValueError):
    """The one mark in a number could be decimal, or could separate thousands."""


def cell_number(cell: str, mark: str | None) -> str | None:
    """The number as float() reads it, or None. `mark` is the table's decimal mark, where it is known.

    >>> cell_number("1.234,5 s", None), cell_number("1,234", "."), cell_number("1,234", ",")
    ('1234.5', '1234', '1.234')
    """
    cell = _tidy(cell)
    if not (match := _CELL.fullmatch(cell)):
        return cell if _NOT_FINITE.fullmatch(cell) else None
    sign, digits, exponent, unit = match.groups("")
    if exponent or not _EITHER.fullmatch(digits):
        mark = _own_mark(digits)
        if mark is None:
            return None
    elif mark is None:
        raise Ambiguous(
            f"{cell!r} could be {digits.replace(',', '.')} or {digits[:-4]}{digits[-3:]}; "
            "write it with no separator of thousands, or with one more decimal"
        )
    digits = digits.replace("," if mark == "." else ".", "").replace(",", ".")
    return numbers.number_in(sign + digits + exponent + unit)


def is_number(cell: str) -> bool:
    return cell_number(cell, ".") is not None


def shown_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    marks = set()
    for cell in cells:
        if ("." in cell or "," in cell) and (match := _CELL.fullmatch(_tidy(cell))):
            digits = match[2]
            if (match[3] or not _EITHER.fullmatch(digits)) and (mark := _own_mark(digits)):
                marks.add(mark)
    return marks


def _own_mark(digits: str) -> str | None:
    order = ",." if _EITHER.fullmatch(digits) and "," in digits else ".,"
    return next((mark for mark in order if _SPELLINGS[mark].fullmatch(digits)), None)


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("∞", "inf")
    return _GROUPING.sub("", cell.strip())
