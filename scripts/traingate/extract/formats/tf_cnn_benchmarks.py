"""The step table, total and evaluation lines of tf_cnn_benchmarks.

```text
10\timages/sec: 357.5 +/- 7.6 (jitter = 15.8)\t7.364\t0.004\t0.012
total images/sec: 356.87
```

Metrics: `images_sec`, `jitter`, `total_loss` (loss, under the 2017 header), `top_1_accuracy`,
`top_5_accuracy` and `total_images_sec`. Evaluation gives accuracy_1, accuracy_5 and examples_sec.
"""

import re

from traingate.extract.format import Format
from traingate.extract.rows import Row, Value
from traingate.records.numbers import NUMBER

_HEADER = re.compile(r"Step\s+Img/sec((?:\s+\w+)+)")
_STEP = re.compile(
    rf"(?<![\d.])(\d{{1,18}})\s+images/sec: ({NUMBER})(?: \+/- \S+ \(jitter = (\S+)\))?"
    r"((?:\s+(?:-?\d+\.\d*(?:e[-+]?\d+)?|-?nan|-?inf))*)"  # never whole numbers: forks add a time stamp
)
_TOTAL = re.compile(rf"total images/sec: ({NUMBER})")
_EVALUATION_STEP = re.compile(rf"(?<![\d.])(\d{{1,18}})\s+({NUMBER}) examples/sec")
_ACCURACY = re.compile(rf"((?:Accuracy|Precision|[Rr]ecall) @ \d+) = ({NUMBER})")


class TfCnnBenchmarks(Format):
    name = "tf_cnn_benchmarks"
    keywords = ("/sec", " @ ")
    signature = r"\d\s+images/sec: \S+ \+/- |total images/sec: |(?:Accuracy|Precision) @ 1 = "
    _precedence = 6

    def __init__(self) -> None:
        self._columns = ["total_loss", "top_1_accuracy", "top_5_accuracy"]

    def read_line(self, line: str) -> list[Row]:
        rows = []
        for step, speed, jitter, cells in _STEP.findall(line):
            values: dict[str, Value] = {"images/sec": speed}
            if jitter:
                values["jitter"] = jitter
            values.update(zip(self._columns, cells.split(), strict=False))
            rows.append(Row(int(step), values))
        if "total" in line:
            rows += [Row(None, {"total images/sec": speed}) for speed in _TOTAL.findall(line)]
        if rows:
            return rows
        if header := _HEADER.search(line):
            self._columns[:] = header[1].split()
        rows += [Row(None, {"examples/sec": speed}) for _, speed in _EVALUATION_STEP.findall(line)]
        return rows + [Row(None, {name: value}) for name, value in _ACCURACY.findall(line)]
