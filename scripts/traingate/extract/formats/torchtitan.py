"""torchtitan's `step: 1 loss: 7.98 …` lines.

```text
[rank0]:[titan] INFO - step:  1  loss:  7.98490  grad_norm: 85.0000  memory:  1.23GiB(5.57%)  tps: 2,280  tflops: 2.39  mfu: 13.99%
[rank0]:[titan] INFO - validate step:  1  loss:  7.1234  memory:  1.23GiB(5.57%)  tps: 9,120
```

Metrics: `loss`, `grad_norm`, `memory` (GiB), `tps`, `tflops`, `mfu`, and from validation
`validate_loss` and so on. Pipeline stages that do not compute the loss print a negative placeholder,
which is left out.
"""  # noqa: E501

import re

from traingate.extract.format import Format
from traingate.extract.rows import Row, Value
from traingate.records.numbers import NUMBER

_STEP = re.compile(r"step: *(\d{1,18}) +(?=[\w/]+: )")
_PAIR = re.compile(rf" ([A-Za-z][\w/()%]{{0,60}}+): +({NUMBER}(?![\d:.,])|\S+)")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")  # plain numbers are converted much faster
_PLACEHOLDER = re.compile(r"-\d")


class TorchTitan(Format):
    name = "torchtitan"
    keywords = ("step:",)
    signature = r"step: *\d+ +loss: +\S+ (?: *iter|.{0,200}\b(?:grad_norm|memory|[tw]ps|mfu)): "
    _precedence = 5

    def read_line(self, line: str) -> list[Row]:
        rows = []
        parts = _STEP.split(line)
        for before, step, text in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            values: dict[str, Value] = dict(_PAIR.findall(f" {_THOUSANDS.sub('', text)}"))
            # Pipeline stages without the loss print a negative number, which would pass any ceiling.
            if _PLACEHOLDER.match(str(values.get("loss"))):
                del values["loss"]
            if before.rstrip().endswith("validate"):
                values = {f"validate_{name}": value for name, value in values.items()}
            rows.append(Row(int(step), values))
        return rows
