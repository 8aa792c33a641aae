"""Any CSV file with a header.

```text
step,loss,accuracy
1,2.3026,10.5
```

Metrics: `loss`, `accuracy`. The columns `metric` and `value` may name them row by row instead, as
`traingate extract` does. Empty cells are gaps in a sparse column, and NaN in one that has a value at
most steps. Semicolons, tabs, decimal commas, padding, title lines, a row of units, empty rows, totals
and repeated headers are understood. A number that could be read in two ways, such as `1,234` with no
other number to settle it, is an error that names its line. Tables of expected values are read in the
same way.
"""

from traingate.extract.format import GENERIC, Format


class Csv(Format):
    name = "csv"
    _precedence = GENERIC

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        return True
