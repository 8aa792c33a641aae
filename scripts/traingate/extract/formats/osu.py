"""The OSU micro-benchmarks. The step is the message's size in bytes.

```text
# OSU MPI Allreduce Latency Test v7.5
# Size       Avg Latency(us)   Min Latency(us)
4                      11.69             10.02
```

Metrics: `avg_latency_us`, `min_latency_us`, and any other column, such as bandwidth_mb_s. Pass is 1 and
Fail is 0. A second benchmark in one log is an instance, named after it.
"""

import re

from traingate.extract.format import Format, Rows
from traingate.extract.rows import Row, by_header
from traingate.records.numbers import whole

_TITLE = re.compile(r"# OSU (.+?)(?: Test)?(?: v[\d.]+\S*)?\s*$")
_HEADER = re.compile(r"# (?:Size\b|(?:Avg Latency|Overall) ?\(us\))")
_NAME = re.compile(r"[^\s(]+(?: [^\s(]+)*(?: ?\([^()]*\))?")
_ROW = re.compile(r"\s*\d[\d.]*(?:\s+(?:[\d.]+|-?nan|inf|Pass|Fail))*\s*$")
_VERDICTS = {"Pass": "1", "Fail": "0"}


class Osu(Format):
    name = "osu"
    signature = r"# OSU .*(?:Test|Benchmark)"
    _precedence = 2

    def __init__(self) -> None:
        self._columns: list[str] = []
        self._first_test, self._test = "", ""

    def read_line(self, line: str) -> Rows:
        if title := _TITLE.match(line):
            self._first_test, self._test, self._columns = self._first_test or title[1], title[1], []
        elif _HEADER.match(line):
            self._columns = _NAME.findall(line[2:].replace("Size ", "Size  "))
        elif self._columns and (_ROW.match(line) or re.match(r"\d+ {6,}\d", line)):
            cells = [_VERDICTS.get(cell, cell) for cell in line.split()]
            values = by_header(self._columns, cells)
            size = whole(cells[0]) if values.pop("Size", None) else None
            yield Row(size, values, None if self._test == self._first_test else self._test)
