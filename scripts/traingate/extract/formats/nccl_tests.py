"""The output of nccl-tests and rccl-tests. The step is the message's size in bytes.

```text
#    size    count   type  redop  root    time  algbw  busbw #wrong    time  algbw  busbw #wrong
  1048576   262144  float    sum    -1   100.0  10.49  15.73      0    99.0  10.59  15.89      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 15.81
```

Metrics: `time`, `algbw`, `busbw`, `wrong`, `in_place_busbw`, `out_of_bounds_values`,
`avg_bus_bandwidth`. Older releases say error for wrong. A second collective in one log is an instance,
named after it.
"""

import re

from traingate.extract.format import Format, Rows
from traingate.extract.rows import Doubt, Row, Value

_HEADER = re.compile(r"#?\s+size\s+count\s.*\bbusbw\b")
_ROW = re.compile(r"\s*(\d{1,18})\s+\d+\s+(?:[a-z]\w+\s|[\d.]+\s)")
_SUMMARY = re.compile(r"(Avg bus bandwidth|Out of bounds values) *: *(\S*)")
_TITLE = re.compile(r"# Collective test starting: (\w+)")
_GARBLED = Doubt("other text broke into its row", lost=True)


class NcclTests(Format):
    name = "nccl_tests"
    signature = r"\ssize\s+count\s.*\bbusbw\b"
    _precedence = 2

    def __init__(self) -> None:
        self._columns: list[str] = []
        self._first_test, self._test = "", ""

    def read_line(self, line: str) -> Rows:
        instance = None if self._test == self._first_test else self._test
        if (row := _ROW.match(line)) and self._columns:
            cells, first = line.split(), self._columns.index("time")
            if "redop" in self._columns and not "".join(cells[3:4]).isalpha():
                cells.insert(3, "")  # a collective that reduces nothing may leave it blank
            is_whole = len(cells) == len(self._columns) and "NCCL" not in line
            values: dict[str, Value] = {}
            for at, name in enumerate(self._columns[first:], first):
                values[f"in-place {name}" if name in values else name] = cells[at] if is_whole else _GARBLED
            yield Row(int(row[1]), values, instance)
        elif _HEADER.match(line) and " time " in line:
            self._columns = line.lstrip("#").split()
        elif summary := _SUMMARY.search(line):
            yield Row(None, {summary[1]: summary[2]}, instance)
        elif title := _TITLE.match(line):
            self._first_test, self._test = self._first_test or title[1], title[1]
