"""A box of names and values for each step, as Stable-Baselines3 prints. Other lines are read as `pairs`.

```text
------------------------------
| rollout/           |       |
|    ep_rew_mean     | 23.5  |
|    total_timesteps | 2048  |
------------------------------
```

Metrics: `ep_rew_mean`. A box is read when a line follows it, as its closing rule does.
"""

import re
from collections.abc import Iterator

from traingate.extract.format import GENERIC
from traingate.extract.formats.pairs import Pairs
from traingate.extract.rows import Row, Value, Wording, placed
from traingate.extract.words import COUNTERS

_CELLS = re.compile(r"\| +([^|]*[^|\s]) *\| +([^|]*?) *\|\s*")


class Boxes(Pairs):
    name = "boxes"
    signature = (
        rf"--------\r?\n(?:.*\|\r?\n){{0,99}}.{{0,80}}\| +(?i:{'|'.join(sorted(COUNTERS))}) *\| +\d+ *\|"
    )
    _precedence = GENERIC + 7

    def __init__(self) -> None:
        self._box: dict[str, Value] = {}

    def read_line(self, line: str) -> Iterator[Row]:
        """The step may stand anywhere in the box, so no value can be placed before its end."""
        if cells := _CELLS.fullmatch(line):
            name = cells[1]
            while name in self._box:
                name += "_"
            if not name.endswith("/"):  # the title of a section
                self._box[name] = cells[2]
            return
        if box := self._box:
            self._box = {}
            yield placed(box, Wording(loose=frozenset(box), in_log=True))
        yield from super().read_line(line)

    def _shape(self, prefix: str, line: str) -> None:
        """No line stands by itself."""
