"""PaddleOCR, PaddleSeg, PaddleClas, PaddleDetection, PaddleNLP, PaddleRec, PaddleX and `Model.fit`.

```text
[TRAIN] epoch: 1, iter: 50/120000, loss: 2.6943, lr: 0.001000, batch_cost: 0.4023, ips: 9.9425 samples/sec | ETA 13:24:17
[EVAL] #Images: 500 mIoU: 0.3015 Acc: 0.8607
```

Metrics: `loss`, `lr`, `batch_cost`, `ips`, `miou`, `acc`, and every other pair. An evaluation's metric
gets eval_ before its name if training printed the same name. Epoch averages get avg_, and best values
get best_. The step is the global step, else the printed iteration. An evaluation's running values are
left out. PaddleDetection's gives ap (COCO, IoU 0.50:0.95) or map (VOC), and best_ap.
"""  # noqa: E501

import re

from traingate.extract.format import Format
from traingate.extract.rows import Row, Value
from traingate.records.numbers import NUMBER

# In order of preference: a count over the whole run, then one within the epoch.
_STEPS = [
    re.compile(r"global[_ ]step:? *(\d{1,18})"),
    re.compile(r"(?:\b[Ii]ter(?:ation)?|\b[Ss]tep(?:_id[x]?)?|\b[Bb]atch(?:_id)?)[:= ] *\[? *(\d{1,18})"),
    re.compile(r"Epoch: *\[\d+\] *\[ *(\d{1,18})/"),
]
# A value is no time of day and no list. PaddleOCR pads NaN with x.
_PAIR = re.compile(
    r"(?<![\w/.@#-])((?:avg |normalized )?[A-Za-z#][\w/.@-]{0,80}+)(?:\([\w ,.]{0,80}\))?'?(?:: *+|=)['\[]?"
    rf"((?>{NUMBER}|-?(?:nan|inf)(?=x)))(?![:/.\d]| +[-\d][\d. e-]*[\]\n])"
)
_NO_METRICS = frozenset(
    {"global_step", "iter", "step", "step_idx", "batch", "batch_id", "eta", "info", "debug"}
)
_EVALUATION = re.compile(
    r"\[EVAL\]|\[Eval\]|cur metric,|eval loss|eval_\w+: |\b(?:val|valid|eval) (?:step|top1|loss)"
)
_RUNNING = re.compile(r"\[Iter|(?:val|valid) step:")  # an evaluation's average follows
_AVERAGE = re.compile(r"\[Avg\]|END epoch|Epoch \d+ finished|train_runtime: ")
_EPOCH = re.compile(r"\b([Ee]poch)[:= ] *\[?(\d+)")
_COUNT = re.compile(r"step +(\d+)/(\d+)")
_DETECTION = [
    ("map", re.compile(rf"mAP\([\w., ]+\) = ({NUMBER})")),
    ("ap", re.compile(rf"\(AP\) @\[ IoU=0\.50:0\.95 \| area= +all \| maxDets= *\d+ \] = ({NUMBER})")),
    ("best_ap", re.compile(rf"Best test \w+ ap is ({NUMBER})")),
]


def _detection_scores(line: str) -> dict[str, Value]:
    return {name: match[1] for name, pattern in _DETECTION if (match := pattern.search(line))}


class Paddle(Format):
    name = "paddle"
    keywords = ("loss", "_cost", "metric", "[EVAL]", "Eval", "[Avg]", "AP", "Best test")
    signature = (
        r"batch_cost[:=]|\bpp(?:ocr|cls|det)\b|\[TRAIN\] [Ee]poch[:= ].*(?:iter: |Step=|finished)"
        r"|\[EVAL\] (?:#|Finished)|global step \d+, |iter: \d+, lr: \S+ '"
        r"|global_step: \d+, .{0,400}interval_runtime"
        r"|step +\d+/\d+ (?:\[[=>.]+\] )?- loss: "
    )
    _precedence = 7  # before Keras, whose bars it draws

    def __init__(self) -> None:
        self._trained: set[str] = set()
        self._step: int | None = None
        self._evaluating = False  # Model.fit prints its evaluation just as its training

    def read_line(self, line: str) -> list[Row]:
        if "Eval begin" in line or "Eval samples" in line:
            self._evaluating = "Eval begin" in line
            return []
        if ("AP" in line or " ap is " in line) and (scores := _detection_scores(line)):
            return [Row(self._step, scores)]
        own = next(filter(None, (pattern.search(line) for pattern in _STEPS)), None)
        is_evaluation = self._evaluating or (
            ("val" in line or "VAL" in line or "cur " in line) and _EVALUATION.search(line)
        )
        if not (own or is_evaluation or "best metric" in line or _AVERAGE.search(line)):
            return []
        values: dict[str, Value] = {
            name: value for name, value in _PAIR.findall(line) if name.lower() not in _NO_METRICS
        }
        if "best metric" in line:
            return [
                Row(None, {f"best_{name.removeprefix('best_')}": value for name, value in values.items()})
            ]
        if is_evaluation:
            if _RUNNING.search(line) or ((count := _COUNT.search(line)) and count[1] != count[2]):
                return []
            values = {
                f"eval_{name}" if name in self._trained else name: value for name, value in values.items()
            }
        elif own is None:
            prefix = "" if "train_runtime" in values else "avg_"
            values = {prefix + name: value for name, value in values.items() if name.lower() != "epoch"}
        elif values:
            self._step = int(own[1])
            self._trained.update(values)
            if epoch := _EPOCH.search(line):
                values.setdefault(epoch[1], epoch[2])
        return [Row(self._step, values)] if values else []
