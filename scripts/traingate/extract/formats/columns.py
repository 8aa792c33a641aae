"""A table in a log, whose first column is the epoch or step.

```text
Epoch   train loss   accuracy
1/10    0.52         0.91
```

Metrics: `train_loss`, `accuracy`. Bars may part the cells too, and `INFO` may stand before them. `E`
and `#` head the epoch and the step, as in spaCy.
"""

import re

from traingate.extract.format import GENERIC, Format, Rows
from traingate.extract.rows import by_header, metric_names, placed
from traingate.extract.words import COUNTERS, FILLERS

_NAMES = re.compile(r"[A-Za-z][^\s:=,]*(?: [^\s:=,]+)?")
_SHORT = {"E": "epoch", "#": "step"}
_LOGGER = r"(?:.{0,100}\bINFO\b(?:[]:]| +[-|] )?)?"


def _cells(line: str) -> list[str]:
    """Less any logger's prefix before them, and progress bar after."""
    line = re.sub(rf"^{_LOGGER}|: +\d+%.*", "", line).strip(" \t|│")
    return re.split(r"\s*[|│]\s*" if "|" in line or "│" in line else r"\s\s+|\t|(?<=\d) ", line)


class Columns(Format):
    name = "columns"
    signature = rf"^{_LOGGER}\W*(?:(?i:epoch|step|iter)\w*|E)(?:\s\s|\t| ?[|│])"
    _precedence = GENERIC + 10

    def __init__(self) -> None:
        self._header: list[str] = []

    def read_line(self, line: str) -> Rows:
        cells = [_SHORT.get(cell, cell) for cell in _cells(line)]
        if len(cells) > 1 and all(map(_NAMES.fullmatch, cells)):
            if metric_names((cells[0],))[0] in COUNTERS and not FILLERS & set(cells) - COUNTERS:
                self._header = cells
        elif 2 * len(cells) > len(self._header) > 0 and re.fullmatch(r"\d+(?:/\d+)?", cells[0]):
            row = placed(by_header(self._header, cells) | {self._header[0]: cells[0]})
            row.draft = "%" in line
            yield row
