"""A table in a log, whose header starts with the epoch or step. Spaces or bars part its cells."""

import re

from traingate.extract.format import GENERIC, Format, Rows
from traingate.extract.rows import Doubt, Value, metric_names, placed
from traingate.extract.words import COUNTERS, FILLERS

_NAMES = re.compile(r"[A-Za-z][^\s:=,]*(?: [^\s:=,]+)?")
_GARBLED = Doubt("its row does not line up with the header", lost=True)


def _cells(line: str) -> list[str]:
    """Less any progress bar after them."""
    line = re.sub(r": +\d+%.*", "", line).strip(" \t|│")
    return re.split(r"\s*[|│]\s*" if "|" in line or "│" in line else r"\s\s+|\t|(?<=\d) ", line)


class Columns(Format):
    name = "columns"
    signature = r"(?i)^\W*(?:epoch|step|iter)\w*(?:\s\s|\t| ?[|│])"
    _precedence = GENERIC + 10

    def __init__(self) -> None:
        self._header: list[str] = []

    def read_line(self, line: str) -> Rows:
        cells = _cells(line)
        if len(cells) > 1 and all(map(_NAMES.fullmatch, cells)):
            if metric_names((cells[0],))[0] in COUNTERS and FILLERS.isdisjoint(cells[1:]):
                self._header = cells
        elif 2 * len(cells) > len(self._header) > 0 and re.fullmatch(r"\d+(?:/\d+)?", cells[0]):
            values: dict[str, Value] = dict(zip(self._header, cells, strict=False))
            if len(cells) != len(self._header):
                values |= dict.fromkeys(self._header[1:], _GARBLED)
            row = placed(values)
            row.draft = "%" in line
            yield row
