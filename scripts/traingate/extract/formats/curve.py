"""A file of nothing but steps and values, as torchtitan stores the losses of its tests. MLflow's metric
files, whose lines hold a time, a value and a step, are read too.

```text
1 8.1376
2 7.8474
```

Metrics: `value`. Use `rename` to give it a name.
"""

import re

from traingate.extract.format import GENERIC, Format, Rows
from traingate.records.numbers import NUMBER

_POINT = rf"[ \t]*(?:(\d+)(?:[ \t]+|,[ \t]*)({NUMBER})|\d{{13}} ({NUMBER}) (\d+))[ \t\r]*"  # or: time first


class BareCurve(Format):
    name = "curve"
    signature = rf"\A(?![\s\S]*^(?!{_POINT}$|#|\s*$))"  # no other line is in the file
    _precedence = GENERIC + 3

    def read_line(self, line: str) -> Rows:
        if point := re.fullmatch(_POINT, line):
            yield {"step": point[1] or point[4], "value": point[2] or point[3]}
