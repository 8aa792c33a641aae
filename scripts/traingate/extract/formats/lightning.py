"""CSVLogger's metrics.csv.

```text
epoch,step,train_loss,val_loss
0,49,0.0672,
```

Metrics: `train_loss`, `epoch`, and every other logged name.
"""

from traingate.extract.format import Format


class Lightning(Format):
    name = "lightning"
    _precedence = 11

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return {"step", "epoch"} <= set(names) and "world_size" not in names
