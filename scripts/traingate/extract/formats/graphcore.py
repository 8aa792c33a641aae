"""training.csv and validation.csv of Graphcore's CNN examples."""

from traingate.extract.format import Format


class Graphcore(Format):
    name = "graphcore"
    _precedence = 10

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return "iteration" in names and ("train_acc_avg" in names or {"val_acc", "val_size"} <= set(names))
