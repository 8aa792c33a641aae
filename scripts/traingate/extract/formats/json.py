"""Any JSON file: one object, a list of records, or a list of values for each metric.

```text
[{"step": 1, "loss": 2.3, "eval": {"accuracy": 0.1}},
 {"step": 2, "loss": 1.9}]
```

Metrics: `loss`, `eval_accuracy`. The file may also be one object that holds numbers, a list of numbers
for each metric, or lists of records. With several lists of records, each list's name goes before its
metrics' names.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from traingate.extract.format import GENERIC, Format, Rows
from traingate.extract.rows import A_LIST, Row, flattened, placed


def records(items: list[Any]) -> Iterator[Row]:
    return (placed(flattened(item)) for item in items if isinstance(item, dict))


def _rows(document: Any) -> Iterator[Row]:
    if isinstance(document, list):
        yield from records(document)
        return
    top = placed({name: value for name, value in flattened(document).items() if value != A_LIST})
    lists = dict(_lists(document, ""))
    columns = {name: items for name, items in lists.items() if not isinstance(items[0], dict | list)}
    tables = {name: items for name, items in lists.items() if isinstance(items[0], dict)}
    rows = [
        placed(flattened({name: cell for name, cell in zip(columns, cells, strict=True) if cell is not ...}))
        for cells in zip_longest(*columns.values(), fillvalue=...)
    ]
    for name, items in tables.items():
        for row in records(items):
            if len(tables) > 1:  # such as "train" and "validation", each with a loss
                row.values = {f"{name}/{key}": value for key, value in row.values.items()}
            rows.append(row)
    for row in rows:
        row.rank = top.rank if row.rank is None else row.rank
        row.instance = row.instance or top.instance
        yield row
    yield top


def _lists(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _lists(value, f"{prefix}{key}/")
        elif isinstance(value, list) and value:
            yield prefix + key, value


class Json(Format):
    name = "json"
    _precedence = GENERIC + 1

    def read_json(self, document: Any) -> Rows | None:
        return _rows(document) if isinstance(document, dict | list) else None
