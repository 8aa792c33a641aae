"""The progress lines of Keras 1 to 3, with `verbose` 1 or 2, and CSVLogger's file. Only an epoch's final
line counts, and a last epoch that has none is an error.

```text
Epoch 1/5
701/701 - 36s - 49ms/step - accuracy: 0.7257 - loss: 0.7672 - val_loss: 0.3497
```

Metrics: `loss`, `accuracy`, `val_loss`, and any others compiled. The step is the epoch: from 1 in the
output, and from 0 in the file. `evaluate()` prints the same names as `fit()`, so its values come last
in the same series.
"""

import re

from traingate.extract.format import Format
from traingate.extract.rows import Doubt, Row, Value
from traingate.records.numbers import NUMBER

_EPOCH = re.compile(r"Epoch (\d{1,9})/\d+")
_DRAWING = re.compile(
    r"(?:(?<![\d/])(\d{1,18}+)/(\d{1,18}+|Unknown) ++(?:(\[[=>.]*+\]|[━─=]++) ++)?(?:- )?"
    r"|(?<![^ ])(?<!ETA: ))"
    r"(ETA: [\d:]++s?|\d++s|\d++:[\d:]++(?= \d))(?: \d++[mµu]?s/\w++)?(?: - \d++[mµu]?s/\w++)*+"
    r"(?= - [^:]{1,200}+: )"
)
_PAIR = re.compile(rf" - ([^\s:][^\s:]{{0,200}}+(?: [^\s:-]++){{0,5}}): +({NUMBER}|\S+)")
_UNFINISHED = Doubt("the last epoch or evaluation was not finished")


class Keras(Format):
    name = "keras"
    keywords = ("s - ", "/step - ", "/sample - ", "Epoch ", "ETA: ")
    _precedence = 12

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return names[0] == "epoch" and "loss" in names and "world_size" not in names

    def __init__(self) -> None:
        self._epoch: int | None = None
        self._batches: str | None = None  # of this epoch; evaluate() draws the same bar with another count
        self._drawing: str | None = None  # the count of a bar that has not ended

    def read_line(self, line: str) -> list[Row]:
        rows = []
        if " - " in line:
            # There are several where a log has lost its carriage returns.
            parts = _DRAWING.split(line)
            for at in range(1, len(parts), 5):
                rows += self._drawn(*parts[at : at + 5])
        header = _EPOCH.search(line)
        # TensorFlow 1.15 announces each validation as the first epoch, at the end of the bar.
        if header and not (header[1] == "1" and "ETA: " in line[: header.start()]):
            self._epoch, self._batches, self._drawing = int(header[1]), None, None
        return rows

    def _drawn(self, done: str | None, total: str | None, bar: str | None, time: str, text: str) -> list[Row]:
        total = total or ""
        if self._batches is None and total != "Unknown":
            self._batches = total
        own = total == self._batches or self._batches is None
        step = self._epoch if own else None
        full = not done or (total != "Unknown" and int(done) >= int(total))
        # Before Keras 3, a bar with no ETA has ended, even if the data ran out.
        if time[0] == "E" or not (full or (bar or "").startswith("[")):
            if self._drawing is not None:
                return []
            self._drawing = total
            return [Row(step, {name: _UNFINISHED for name, _ in _PAIR.findall(text)})]
        validated = " - val_" in text
        if self._drawing == self._batches and not own and not validated:
            return []  # the bar of the validation, whose values follow as val_NAME
        values: dict[str, Value] = dict(_PAIR.findall(text))
        # Keras 3 draws a full bar with no time left, validates, and draws it again.
        draft = not validated and (not full or (self._drawing is not None and time == "0s"))
        self._drawing = None
        return [Row(step, values, draft=draft)]
