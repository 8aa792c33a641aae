"""The output of Megatron-LM and Megatron-DeepSpeed, and golden-value files of both layouts.

```text
 iteration       10/    1000 | elapsed time per iteration (ms): 1354.9 | lm loss: 1.203115E+01 | grad norm: 2.369 |
 validation loss at iteration 10 | lm loss value: 8.017406E+00 | lm loss PPL: 3.033300E+03 |
```

Metrics: `lm_loss`, `grad_norm`, `elapsed_time_per_iteration_ms` and the other fields; `lm_loss_value`
and `lm_loss_ppl` from validation, with test_ before them for the test set. A further validation set
gives validation_1_lm_loss_value. A diverged run prints no loss, so a last iteration without it is an
error.

In a golden file, the text `"nan"` marks a step that was never logged, and is a gap. A NaN that was
logged stays NaN.
"""  # noqa: E501

import re
from collections.abc import Iterator
from typing import Any

from traingate.extract.format import Format, Rows
from traingate.extract.rows import Doubt, Row, Value, flattened
from traingate.records.numbers import number_in, whole

_ITERATION = re.compile(r"iteration[ =] *(\d{1,18})/ *\d+ \|")
_EVALUATION = re.compile(r"(?:valid(?:ation)?|test)(?:-(\w+))? (?:loss|results) at ([^|]{1,200})\|")
_LEADING = re.compile(r"([A-Za-z][\w/]*): +(\S+) \|")
_AT_ITERATION = re.compile(r"iteration (\d{1,18})")
_NO_LOSS = Doubt("later iterations print no loss, as when they are skipped or NaN")


def _fields(text: str) -> dict[str, Value]:
    """`name: value |` pairs; the earliest releases print no colon, and some forks an equals sign."""
    if ":" not in text:
        text = text.replace("=", ":")
    if not text.rstrip().endswith("|"):
        text += "|"
    words = text.replace(":", "|").split("|")
    if len(words) == 2 * text.count(":") + 1 == 2 * text.count("|") + 1:
        return dict(zip(words[::2], words[1::2], strict=False))
    fields: dict[str, Value] = {}
    for field in text.split("|")[:-1]:
        name, _, value = field.rpartition(":") if ":" in field else field.rstrip().rpartition(" ")
        if name.strip() and (":" in field or number_in(value)):
            fields[name] = value
    return fields


class Megatron(Format):
    name = "megatron"
    keywords = ("|",)
    _precedence = 4

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()
        self._losses: set[str] = set()

    def read_line(self, line: str) -> list[Row]:
        before, *parts = _ITERATION.split(line)
        if not parts:
            return _evaluation(line)
        rows = []
        for step, text in zip(parts[::2], parts[1::2], strict=True):
            values = _fields(text)
            if "|" in before:  # GPT-NeoX prints its throughput first
                values = dict(_LEADING.findall(before)) | values
            if tuple(values) != self._names:
                self._losses.update(name for name in values if name.rstrip().endswith("loss"))
                values.update((loss, _NO_LOSS) for loss in self._losses if loss not in values)
                self._names = tuple(values)
            rows.append(Row(int(step), values))
        return rows

    def read_json(self, document: Any) -> Rows | None:
        entries = document.values() if isinstance(document, dict) else ()
        is_golden = any(
            isinstance(entry, dict) and {"values", "start_step"} <= entry.keys() for entry in entries
        )
        return _golden_rows(document) if is_golden else None


def _evaluation(line: str) -> list[Row]:
    if not (match := _EVALUATION.search(line)):
        return []
    values = _fields(line[match.end() :])
    if match[1] not in (None, "0"):  # one of several validation sets
        values = {f"validation {match[1]} {name}": value for name, value in values.items()}
    if "test" in match[0]:
        values = {f"test {name}": value for name, value in values.items()}
    step = _AT_ITERATION.search(match[2])
    return [Row(int(step[1]) if step else None, values)]


def _golden_rows(document: dict[str, Any]) -> Iterator[Row]:
    for name, entry in document.items():
        values = entry.get("values") if isinstance(entry, dict) else {None: entry}
        if isinstance(values, list):
            start, interval = whole(entry.get("start_step")) or 0, whole(entry.get("step_interval")) or 1
            values = {start + index * interval: value for index, value in enumerate(values)}
        if isinstance(values, dict):
            # The text "nan" marks a step that was never logged. A NaN that was is JSON's bare NaN.
            yield from (
                Row(whole(step), flattened({name: value})) for step, value in values.items() if value != "nan"
            )
