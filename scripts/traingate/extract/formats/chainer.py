"""PrintReport's table, blank cells included, and LogReport's file. The step is the iteration, else the
epoch.

```text
epoch       main/loss   validation/main/loss  main/accuracy  elapsed_time
1           0.192490                          0.942083       23.1086
```

Metrics: `main_loss`, `main_accuracy`, `elapsed_time`, and any others reported, such as
validation_main_accuracy.
"""

import re
from typing import Any

from traingate.extract.format import Format, Rows
from traingate.extract.formats.json import records
from traingate.extract.rows import Row, Value, by_header, placed

_MIN_WIDTH = 10
_HEADER = re.compile(r"(?:[A-Za-z_][\w/.@-]*+(?: {2,}+|\s*$)){2,}+")
_ROW = re.compile(r"(?:(?:-?\d[\d.]*+(?:e[-+]\d+)?|-?nan|-?inf)(?: ++|$))++")


class Chainer(Format):
    name = "chainer"
    keywords = ("  ",)
    _precedence = 9

    def __init__(self) -> None:
        self._columns: list[str] = []

    def read_line(self, line: str) -> list[Row]:
        line = line.strip()
        row = _ROW.match(line) if self._columns else None
        padded = line[_MIN_WIDTH:].startswith("  ")
        if row and (
            row[0] == line or (padded and len(row[0].split()) == len(self._columns))
        ):  # text may follow
            return [placed(_cells(row[0], self._columns))]
        if _HEADER.fullmatch(line) and {"epoch", "iteration", "main/loss"} & set(line.split()):
            self._columns[:] = line.split()
        return []

    def read_json(self, document: Any) -> Rows | None:
        first = document[0] if isinstance(document, list) and document else None
        keys = set(first) if isinstance(first, dict) else set()
        return records(document) if {"epoch", "iteration"} <= keys and "world_size" not in keys else None


def _cells(line: str, columns: list[str]) -> dict[str, Value]:
    """A cell may be blank, and one that overflows pushes the rest to the right."""
    words = line.split()
    if len(words) == len(columns):
        return by_header(columns, words)
    values: dict[str, Value] = {}
    at = 0
    for name in columns:
        word = line[at:].partition(" ")[0]
        if word:
            values[name] = word
        at += max(_MIN_WIDTH, len(name), len(word)) + 2
    return values if list(values.values()) == words else by_header(columns[1:], [])
