"""`:::MLLOG` lines, and the earlier `:::MLL` and `:::MLPv0.5.0`. Detection prefers them to a framework's
lines in the same log.

```text
:::MLLOG {"time_ms": 1000, "key": "eval_error", "value": 0.3002, "metadata": {"epoch_num": 0}}
:::MLL 1558421080.688 eval_accuracy: {"value": 0.3429, "metadata": {"epoch_num": 4}}
```

Metrics: `eval_error`, `eval_accuracy`, and every other key with a number; KEY_NAME where the value is
an object, and KEY_1, KEY_2 where it is a list of up to four. time_to_train is the seconds from
run_start to a successful run_stop; it is an error if a later run has none. The step is the epoch, else
the step or sample count.
"""

import re
from typing import Any

from traingate.extract.documents import object_at
from traingate.extract.format import Format
from traingate.extract.rows import Doubt, Row, flattened
from traingate.records.numbers import number_in, whole

_EVENT = re.compile(
    r"(?:LOG +(?=\{)|(?:L|Pv[\d.]+ \S+) +(?P<time>\d+\.?\d*) +(?:\([^()]*\) +)?(?P<key>[^\s:]+):? *)"
)
_KEY = re.compile(r'"key": "([^"]+)", "value": (?!null)')
_LOST = Doubt("its line is half-written, garbled or without a value")
_MAX_LISTED = 4  # Mask R-CNN gives two accuracies; longer lists are settings
_STEP_KEYS = ("epoch_num", "epoch", "step_num", "step", "iteration", "samples_count")


class MlPerf(Format):
    name = "mlperf"
    keywords = (":::ML",)
    _precedence = 1  # its lines stand among another framework's

    def __init__(self) -> None:
        self._started: float | None = None
        self._given: dict[str, tuple[str, ...]] = {}  # the metrics that each key gave last

    def read_line(self, line: str) -> list[Row]:
        rows: list[Row] = []
        for match in filter(None, map(_EVENT.match, line.split(":::ML")[1:])):
            text = match.string[match.end() :]
            event, _ = object_at(text, 0)
            if event is None and match["key"]:  # some submitters print Python's quotes
                event, _ = object_at(text.replace("'", '"'), 0)
            if event is None and not match["key"]:
                rows += [
                    Row(None, dict.fromkeys(self._given.get(key, [key]), _LOST)) for key in _KEY.findall(text)
                ]
                continue
            if not isinstance(event, dict) or not (event.keys() & {"value", "key"}):
                event = {"value": event}  # v0.5 gives bare values
            key = match["key"] or str(event.get("key"))
            metadata = event["metadata"] if isinstance(event.get("metadata"), dict) else event
            if key == "run_start":
                self._started = _seconds(match, event)
                if "run" in self._given:
                    rows.append(Row(None, {"time_to_train": Doubt("the log's last run did not succeed")}))
            elif key == "run_stop":
                stopped = _seconds(match, event)
                if self._started is not None and stopped is not None and _succeeded(metadata):
                    rows.append(Row(None, {"time_to_train": round(stopped - self._started, 3)}))
                    self._given["run"] = ("time_to_train",)
            elif (value := event.get("value")) is not None:
                if isinstance(value, list) and len(value) <= _MAX_LISTED:
                    value = value[0] if len(value) == 1 else {str(n): v for n, v in enumerate(value, 1)}
                step = next((whole(metadata[name]) for name in _STEP_KEYS if name in metadata), None)
                rows.append(Row(step, flattened({key: value})))
                self._given[key] = tuple(rows[-1].values)
            elif key in self._given:
                rows.append(Row(None, dict.fromkeys(self._given[key], _LOST)))
        return rows


def _succeeded(metadata: dict[str, Any]) -> bool:
    old = metadata.get("value")
    return metadata.get("status") == "success" or (isinstance(old, dict) and old.get("success") is True)


def _seconds(match: re.Match[str], event: dict[str, Any]) -> float | None:
    if match["time"]:
        return float(match["time"])
    milliseconds = number_in(str(event.get("time_ms")))
    return float(milliseconds) / 1000 if milliseconds else None
