"""Rows of metrics from CSV, streamed."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from traingate.errors import UserError
from traingate.extract.rows import Doubt, Row, Value, Wording, metric_names, not_a_number, placed
from traingate.extract.scan import HOLE, MAX_LINE_BYTES, Unread
from traingate.extract.words import PHASE_KEYS
from traingate.records.cells import MISSING, is_number
from traingate.records.numbers import unit_of
from traingate.records.table import TableStream
from traingate.records.text import decode

_SIMPLE = re.compile(r"-?(?:\d+|(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)?)")
_SUMMARIES = frozenset({"total", "totals", "sum", "mean", "average"})
_PLACES = ("step", "global_step", "iteration", "iter", "epoch", "rank")


class MetricTable:
    """Either a column for each metric, or the columns `metric` and `value`."""

    def __init__(self, blocks: Iterable[bytes], path: Path) -> None:
        self._unended = (0, "")  # the number and text of a last line that has no ending
        self.table = TableStream(self._lines(blocks, path), path)
        self.columns = metric_names(tuple(self.table.header))

    def heading(self) -> bytes:
        return (self.table.delimiter.join(f'"{name}"' for name in self.table.header) + "\n").encode()

    def rows(self, ended_well: bool) -> Iterator[Row]:
        table = self.table
        named = [(at, name) for at, name in enumerate(self.columns) if table.header[at]]
        numeric = {at for at, _ in named if any(is_number(row.cells[at]) for row in table.sample)}
        is_long = {"metric", "value"} <= set(self.columns)
        places = [at for at, name in named if name in _PLACES]
        texts = {"instance", *["metric"] * is_long}
        texts |= {name for at, name in named if name in PHASE_KEYS and at not in numeric}
        wording = Wording(header=() if is_long else tuple(name for _, name in named))
        for row in table:
            if any(row.cells[at].lower().rstrip(":") in _SUMMARIES for at in places):
                continue
            values: dict[str, Value] = {}
            units = []
            for at, name in named:
                cell = row.cells[at]
                if name in texts or _SIMPLE.fullmatch(cell):
                    values[name] = cell
                elif cell.lower() in MISSING:
                    continue
                elif (text := table.cell_number(row, at)) is not None:
                    values[name] = text
                    numeric.add(at)
                    units.append((name, unit_of(cell)))
                elif at in numeric:
                    reason = f"line {row.line}: {not_a_number(cell).reason}"
                    if at in places and row.line != self._unended[0]:
                        raise UserError(f"{table.place(row, at)}: {not_a_number(cell).reason}")
                    values[name] = Doubt(reason, is_nan=True)
            if not is_long and values.keys() <= set(_PLACES):  # pandas writes NaN as an empty cell
                values = {
                    name: values.get(name, "") for at, name in named if name in values or at not in places
                }
            if row.line == self._unended[0]:
                cells = self._unended[1].count(table.delimiter) + 1
                if cells < len(self.columns) or not ended_well:
                    last = self.columns[min(cells, len(self.columns)) - 1]
                    if last in values:
                        values[last] = Doubt(f"line {row.line} is half-written")
            result = placed(values, wording)
            result.units = tuple(units)
            if is_long:
                metric, value = values.get("metric"), values.get("value")
                result.values = {name: values[name] for name in _PLACES if name in values}
                if isinstance(metric, str) and value is not None:
                    result.values[metric] = value
            yield result

    def _lines(self, blocks: Iterable[bytes], path: Path) -> Iterator[str]:
        rest, count = b"", 0
        for block in blocks:
            if b"\0\0" in block:
                raise Unread(HOLE)
            *lines, rest = (rest + block.replace(b"\0", b"")).splitlines(keepends=True) or [b""]
            count += len(lines)
            yield from map(decode, lines)
            if len(rest) > MAX_LINE_BYTES:
                raise UserError(f"{path}:{count + 1}: the line is longer than {MAX_LINE_BYTES >> 20} MB")
        if not rest.endswith((b"\n", b"\r")):
            self._unended = (count + 1, decode(rest))
        yield decode(rest)


def columns_of(head: bytes, path: Path) -> tuple[str, ...]:
    """Empty unless the text is a table of numbers."""
    try:
        table = MetricTable([head], path)
    except (UserError, Unread):
        return ()
    rows = table.table.sample
    with_numbers = sum(sum(map(is_number, row.cells)) > 1 for row in rows)
    if len(table.columns) < 2 or with_numbers * 2 <= len(rows) or "=" in "".join(table.table.header):
        return ()
    return table.columns
