"""The Trainer's output, and trainer_state.json.

```text
{'loss': 1.4746, 'grad_norm': 11.47, 'learning_rate': 4.7e-05, 'epoch': 0.17}
{'eval_loss': 1.0606, 'eval_runtime': 404.5, 'epoch': 0.17}
```

Metrics: `loss`, `grad_norm`, `learning_rate`, `epoch`, `eval_loss`, and every other logged key. A
`***** eval metrics *****` block adds the values that do not repeat the last dictionary's, so a final
evaluation comes last. The output has no step numbers; trainer_state.json has. By default the Trainer
leaves NaN out of its average, so a loss of 0 beside a `grad_norm` of NaN is read as NaN. Turn
`logging_nan_inf_filter` off to see every NaN.
"""

import re
from typing import Any

from traingate.extract.format import Format, Rows
from traingate.extract.rows import Doubt, Row, Value, flattened
from traingate.records.numbers import number_in, precision, whole

_DICTIONARY = re.compile(r"\{('(?:[^{}]++|\{[^{}]*+\})*+)(\}?)")
_NESTED = re.compile(r"\{[^{}]*\}|\[[^\[\]]*,[^\[\]]*\]")
_PAIR = re.compile(r"'([^']{1,200})': '?([^,']*)")
_IS_LOG = re.compile(
    r"'(?:loss|eval_\w*loss|\w+_runtime)': (?:'?[-\dni]|tensor|np\.)"
    r"|^'loss': None|^'eval_.*'epoch': [^,]{0,40}$"
)
_SUMMARY = re.compile(r"\*{5} \w+ metrics \*{5}")
_SUMMARY_LINE = re.compile(r"  ([\w/@.-]{1,200}+) += +(\S+)$")
_CLOCK = re.compile(r"(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)")


class HuggingFace(Format):
    name = "huggingface"
    keywords = ("{'", "*****", " = ")
    _precedence = 8

    def __init__(self) -> None:
        self._printed: dict[str, Value] = {"epoch": ""}
        self._in_summary = False

    def read_line(self, line: str) -> list[Row]:
        rows = []
        for text, closed in _DICTIONARY.findall(line):
            if _IS_LOG.search(text):
                values: dict[str, Value] = dict(_PAIR.findall(_NESTED.sub("[]", text)))
                if not closed and values:
                    values[next(reversed(values))] = Doubt("its line is half-written", lost=True)
                self._printed.update(values)
                rows.append(_row(values))
        if _SUMMARY.search(line):
            self._in_summary = True
        elif self._in_summary and (match := _SUMMARY_LINE.search(line)):
            name, value = match[1], _seconds(match[2])
            if name not in self._printed or (
                name.startswith("eval_") and _differs(value, self._printed[name])
            ):
                rows.append(Row(None, {name: value}))
        else:
            self._in_summary = False
        return rows

    def read_json(self, document: Any) -> Rows | None:
        if not isinstance(document, dict) or not isinstance(history := document.get("log_history"), list):
            return None
        return (_row(flattened(entry)) for entry in history if isinstance(entry, dict))


def _row(values: dict[str, Value]) -> Row:
    """The epoch is fractional, so it stays a metric."""
    if [number_in(str(values.get(name))) for name in ("loss", "grad_norm")] in (["0.0", "nan"], ["0", "nan"]):
        values["loss"] = "nan"  # the Trainer leaves NaN out of its average, which is then 0
    return Row(whole(values.pop("step", None) or values.pop("global_step", None)), values)


def _differs(summary: Value, printed: Value) -> bool:
    """A summary may repeat a dictionary with fewer digits, or be all that a final evaluation prints."""
    new, old = (float(number_in(str(value)) or "nan") for value in (summary, printed))
    unit = max(precision(str(printed))[0], 1e-4 if isinstance(summary, str) else 1e-2)
    return repr(new) != repr(old) and not abs(new - old) <= unit


def _seconds(text: str) -> Value:
    clock = _CLOCK.fullmatch(text)
    return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else text
