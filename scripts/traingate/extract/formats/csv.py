"""Any CSV file with a header."""

from traingate.extract.format import GENERIC, Format


class Csv(Format):
    name = "csv"
    _precedence = GENERIC

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return True
