"""What every format yields: rows of named values, placed by step, rank and instance."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from traingate.errors import UserError
from traingate.extract.words import PHASE_KEYS, phase_of
from traingate.records.numbers import whole


@dataclass(frozen=True, slots=True)
class Doubt:
    """Stands where a value was due but cannot be had. A series that ends in one is not trusted."""

    reason: str
    is_nan: bool = False  # whether the series takes NaN here, or just has a gap
    lost: bool = False  # the value was printed and then garbled, so later values do not mend the series


A_LIST = "[…]"  # no number, which matters where the metric was one before
PER_EPOCH = "/"  # the key of the total in a count such as 10/500. It is no metric.
UNNAMED = "# i"  # the key of a number that has no name: it is the step, or nothing
Value = str | float | Doubt  # text keeps the digits as printed, and may turn out to be no number


Units = tuple[tuple[str, str], ...]  # a name, and the unit of time or size that its value had


class Wording(NamedTuple):
    """How a row was written, where the trainer chose its names. The step is then among its values."""

    phase: str = ""  # train, val, test and so on
    label: str = ""  # other words before the values
    loose: frozenset[str] = frozenset()  # the names that no equals sign joins to their values
    borrowed: frozenset[str] = frozenset()  # the counts that an earlier row of the same line has too
    spaced: bool = False  # name = value
    echo: bool = False  # it looks like a command line or a printed object
    heading: bool = False  # it looks like "Epoch 3/10", which the next lines belong to
    in_log: bool = False  # so it may be a setting
    indented: bool = False  # and with no count, so it belongs to the line above
    header: tuple[str, ...] = ()  # of a table, whose rows leave out their empty cells


@dataclass(slots=True)
class Row:
    step: int | None
    values: dict[str, Value]  # by the log's own names; empty where a line only shows that steps go on
    instance: str | None = None
    rank: int | None = None
    task: int | None = None  # the outer of two nested rank prefixes
    draft: bool = False  # a progress bar may draw it again
    wording: Wording | None = None
    units: Units = ()


class Shape(NamedTuple):
    """Lines that differ only in their numbers."""

    regex: re.Pattern[str]  # matches any line: a group for each of the row's values, then one for other lines
    row: Row


class LikeRows(NamedTuple):
    """Consecutive rows like `row`, as the groups that a shape found."""

    row: Row
    found: list[tuple[str, ...]]


def by_header(header: list[str], cells: list[str]) -> dict[str, Value]:
    if len(cells) != len(header):
        return dict.fromkeys(header, Doubt("its row does not line up with the header", lost=True))
    return dict(zip(header, cells, strict=True))


def not_a_number(text: str) -> Doubt:
    return Doubt(f"{text.strip()[:60]!r} is not a number", is_nan=True)


@lru_cache(maxsize=4096)
def metric_names(own_names: tuple[str, ...]) -> tuple[str, ...]:
    """
    >>> metric_names(("lm loss", "Time (ms)", "lm-loss"))
    ('lm_loss', 'time_ms', 'lm_loss_2')
    """
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for own in own_names:
        name = stem = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", own).lower()).strip("_")
        while name in names:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
    return tuple(names)


@lru_cache(maxsize=4096)
def _placing_keys(own_names: tuple[str, ...]) -> tuple[str | None, ...]:
    own = dict(zip(metric_names(own_names), own_names, strict=True))
    return own.get("rank"), own.get("instance"), next((own[key] for key in PHASE_KEYS if key in own), None)


def placed(values: dict[str, Value], wording: Wording = Wording()) -> Row:  # noqa: B008
    """A row whose own keys say where it belongs. Rank and instance are taken out of `values`."""
    rank_key, instance_key, phase_key = _placing_keys(tuple(values))
    row = Row(None, values, wording=wording)
    if rank_key is not None:
        row.rank = whole(values[rank_key])
        if row.rank is not None:
            del values[rank_key]
            row.rank = row.rank if row.rank >= 0 else None  # -1 stands for "not distributed"
    if instance_key is not None:
        instance = values.pop(instance_key)
        if not isinstance(instance, Doubt) and instance not in ("", "null"):
            row.instance = str(instance).removesuffix(".0")
    if phase_key is not None and (phase := phase_of(str(values[phase_key]))):
        row.wording = wording._replace(phase=phase)
    return row


def as_row(given: Row | Mapping[str, object]) -> Row:
    if isinstance(given, Row):
        return given
    if not isinstance(given, Mapping):
        raise UserError(f"a format should yield dictionaries, not {given!r:.40}; use `yield`, not `return`")
    return placed(flattened(given))


def flattened(record: Mapping[str, object], prefix: str = "") -> dict[str, Value]:
    """A JSON object's scalars. Those of nested objects are named OUTER_INNER."""
    values: dict[str, Value] = {}
    for name, value in _scalars(record, prefix):
        while name in values:
            name += "_"
        values[name] = value
    return values


def _scalars(record: Mapping[str, object], prefix: str) -> Iterator[tuple[str, Value]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _scalars(value, f"{prefix}{key}/")
        elif isinstance(value, list):
            yield f"{prefix}{key}", A_LIST
        else:
            yield f"{prefix}{key}", json_value(value)


def json_value(value: object) -> Value:
    """Documents are parsed with their numbers left as text, so the digits are still there."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else float(value)  # type: ignore[arg-type]
