"""metrics.csv of Lightning's CSVLogger, whose rows fill only the columns logged at that moment."""

from traingate.extract.format import Format


class Lightning(Format):
    name = "lightning"
    _precedence = 11

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return {"step", "epoch"} <= set(names) and "world_size" not in names
