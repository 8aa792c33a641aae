"""Both generations of its output.

```text
Model 0 training epoch 19 objective function : 0.0471567
model0 (instance 0) test categorical accuracy : 99.02%
```

Metrics: `training_objective_function`, `test_accuracy`. Names are PHASE_NAME, where the phase is
training, validation, test or tournament. NAME is objective_function, run_time, accuracy (for
categorical accuracy), another metric's own name, or mean, max, min and stdev for the mini-batch times.
Statistics across trainers are named like global_average_test_accuracy.

The step is the epoch; test values have none. The instance is N in `Model N` or `(instance N)`. For a
second model in one log it is MODEL/N, such as model1/0.
"""

import re
from functools import lru_cache

from traingate.extract.format import Format
from traingate.extract.rows import Row, Value
from traingate.records.numbers import NUMBER

_LINE = re.compile(
    r"(?:Model (?P<old>\d{1,9})|model(?P<bare>\d{1,9})|\(instance (?P<instance>\d{1,9})\)"
    r"|\(?(?:global|World) (?P<statistic>average|min|max|stdev)\)?)"
    r" (?:training epoch (?P<epoch>\d{1,9})|(?P<phase>validation|test|tournament))"
    rf" (?P<name>(?:[^:M(]|M(?!odel \d)|\((?!instance )){{1,200}}) : *(?P<value>{NUMBER}|\S*)"
)
_TIMES = re.compile(rf"({NUMBER})s (mean|median|max|min|stdev)")


@lru_cache(maxsize=256)
def _model_name(before: str) -> tuple[str, bool]:
    """The word that ends the text, and whether it is LBANN's default name. Garbling may precede that."""
    if numbered := re.search(r"(model\d+) $", before):
        return numbered[1], True
    return before.removesuffix(" ").rpartition(" ")[2], False


class Lbann(Format):
    name = "lbann"
    keywords = (" training epoch ", " validation ", " test ", " tournament ")
    _precedence = 3

    def __init__(self) -> None:
        self._epochs: dict[str | None, int] = {}
        self._first_model = ""

    def _instance_of(self, match: re.Match[str]) -> str | None:
        """The first model's instances are plain numbers, so that models of different names compare."""
        if number := match["old"] or match["bare"]:
            return number
        model, numbered = _model_name(match.string[max(0, match.start() - 100) : match.start()])
        self._first_model = self._first_model or ("model0" if numbered else model)
        if model in (self._first_model, ""):
            return match["instance"] or None
        return f"{model}/{match['instance']}" if match["instance"] else model

    def read_line(self, line: str) -> list[Row]:
        rows = []
        matches = list(_LINE.finditer(line))
        for index, match in enumerate(matches, 1):
            instance, phase, name = self._instance_of(match), match["phase"] or "training", match["name"]
            if match["epoch"]:
                self._epochs[instance] = int(match["epoch"])
            prefix = f"global_{match['statistic']}_{phase}" if match["statistic"] else phase
            values: dict[str, Value]
            if name == "mini-batch time statistics":
                end = matches[index].start() if index < len(matches) else len(line)
                times = _TIMES.findall(line, match.start("value"), end)
                values = {f"{prefix}_{statistic}": time for time, statistic in times}
            else:
                if name.lower().replace("_", " ") == "categorical accuracy":
                    name = "accuracy"
                values = {f"{prefix}_{name}": match["value"]}
            rows.append(Row(None if phase == "test" else self._epochs.get(instance), values, instance))
        return rows
