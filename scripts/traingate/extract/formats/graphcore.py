"""training.csv and validation.csv of the CNN examples.

```text
step,iteration,epoch,lr,loss_batch,loss_avg,train_acc_batch,train_acc_avg,it_time,img_per_sec,total_time
1,100,0.21,0.01,1.52,1.61,48.5,44.25,0.012,2666.5,3.5
```

Metrics: `loss_avg`, `train_acc_avg`, `img_per_sec` and the other columns.
"""

from traingate.extract.format import Format


class Graphcore(Format):
    name = "graphcore"
    _precedence = 10

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return "iteration" in names and ("train_acc_avg" in names or {"val_acc", "val_size"} <= set(names))
