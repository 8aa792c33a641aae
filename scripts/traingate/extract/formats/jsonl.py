"""A JSON object on a line, alone or among other output.

```text
{"step": 1, "loss": 2.3}
{"step": 2, "loss": NaN, "rank": 0}
```

Metrics: `loss`. Other output may stand between and before the objects.
"""

import re

from traingate.extract.documents import object_at
from traingate.extract.format import GENERIC, Format
from traingate.extract.rows import Doubt, Row, Wording, flattened, placed

_START = re.compile(r'\{\s*"')
_IN_LOG = Wording(in_log=True)
_KEY = re.compile(r'"([^"\\]{1,200})"\s*:\s*(?=[-\dnNiI]|$)')


class JsonLines(Format):
    name = "jsonl"
    keywords = ("{",)
    # A log that only mentions some JSON is not taken for JSON Lines.
    signature = (
        r'^(?:\S{0,40}[:\]]\s?|\s*\d+: |\s*)\{\s*"|\{.*"(?:(?:global_)?step|epoch|iter(?:ation)?)"\s*:'
    )
    _precedence = GENERIC + 2

    def read_line(self, line: str) -> list[Row]:
        rows = []
        end = 0
        while start := _START.search(line, end):
            record, end = object_at(line, start.start())
            if record is not None:
                rows.append(placed(flattened(record), _IN_LOG))
            else:
                lost = Doubt("its line is half-written or not JSON", lost=True)
                row = placed(dict.fromkeys(_KEY.findall(line, start.start()), lost))
                row.values = {name: lost for name in row.values if name not in ("step", "epoch", "rank")}
                rows.append(row)
        return rows
