"""Only those pairs that an equals sign joins.

```text
step=3 loss=0.25 grad_norm=1.2e-3
instance=0 test_accuracy=97.1
```

Metrics: `loss`, `grad_norm`, `test_accuracy`. Other words may stand between the pairs.
"""

from traingate.extract.format import GENERIC
from traingate.extract.formats.pairs import Pairs


class KeyValue(Pairs):
    name = "key_value"
    keywords = ("=",)
    _precedence = GENERIC + 8
    _only_equals = True
