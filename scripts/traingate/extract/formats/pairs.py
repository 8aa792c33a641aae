"""Names and numbers in any common spelling, behind any logger's prefix.

```text
2026-01-02 03:04:05 INFO Epoch [1][10/500] loss: 4.5, data time 0.2 s | lr=1e-3 - train/acc:0.25
Test accuracy: 97.1%
```

Metrics: `loss`, `data_time`, `lr`, `train_acc`, `test_accuracy`. A name may have several words, unless
`=` follows it.
"""

import re
from collections.abc import Iterator

from traingate.extract.format import GENERIC, Format
from traingate.extract.layout import layout, phase_of_title
from traingate.extract.masking import regex_like, split
from traingate.extract.rows import Row, Shape, Value, Wording, placed
from traingate.extract.words import SETTINGS_TITLE

# Two processes wrote on one line, or something was printed right after a progress bar.
_NEXT_RECORD = re.compile(r"(?<=[\dnf])(?=step=)|(?:(?<=it/s\])|(?<=s/it\]))(?=\S)")
_TITLE = re.compile(rf"{SETTINGS_TITLE}[^:=]{{0,40}}[:=] *[{{(]?$|\w(?:Config|Arguments)\($")


class Pairs(Format):
    name = "pairs"
    _precedence = GENERIC + 9
    _only_equals = False
    _below_title = False  # of indented settings
    _title = 0, ""  # the indent and the phase of a line such as `Validation:`

    def read_line(self, line: str) -> Iterator[Row]:
        is_setting = self._below_title and line[:1].isspace()
        self._below_title = is_setting or (line.endswith((":", "{", "(")) and bool(_TITLE.search(line)))
        indent = len(line) - len(line.lstrip())
        if indent <= self._title[0] and line.strip():
            self._title = 0, ""
        for text in _NEXT_RECORD.split(line) if line.count("step=") > 1 or "%|" in line else (line,):
            parts = split(text)
            found, numbers = layout(tuple(parts[::2]), self._only_equals), parts[1::2]
            phase = self._title[1]
            if text.endswith(":") and (own := phase_of_title(tuple(parts[::2]))):
                self._title = indent, own
            for places, wording, units in found.rows:
                if phase and wording.indented and not wording.phase:
                    wording = wording._replace(phase=phase)
                if is_setting and len(places) == 1 and wording.loose and not wording.heading:
                    continue
                values: dict[str, Value] = {
                    name: numbers[at] if isinstance(at, int) else at.template.format(*numbers)
                    for name, at in places.items()
                }
                row = placed(values, wording)
                row.draft, row.units = found.is_bar, units
                yield row

    def _shape(self, prefix: str, line: str) -> Shape | None:
        rows = list(self.read_line(line))
        if len(rows) != 1 or rows[0].draft or not rows[0].values or (rows[0].wording or Wording()).indented:
            return None
        row, parts = rows[0], split(line)
        places = layout(tuple(parts[::2]), self._only_equals).rows[0][0]
        slots = {at: name for name, at in places.items() if isinstance(at, int)}
        if not row.values.keys() <= set(slots.values()):
            return None
        # The rank's and the instance's numbers must stay as they are.
        fixed = tuple((at, None if name in row.values else parts[2 * at + 1]) for at, name in slots.items())
        row.values = {slots[at]: "" for at in sorted(slots) if slots[at] in row.values}
        return Shape(regex_like(prefix, tuple(parts[::2]), fixed), row)
