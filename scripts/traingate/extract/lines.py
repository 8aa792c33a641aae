"""Feeds a log to a format's `read_line`. The mess that all logs share is dealt with here."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from traingate.extract.format import GENERIC, Format
from traingate.extract.masking import skeleton
from traingate.extract.prefixes import (
    MAY_HAVE_PREFIX,
    has_bare_prefix,
    numbers_are_steps,
    split_interrupted,
    split_prefix,
)
from traingate.extract.rows import Doubt, LikeRows, Row, Shape, Value, as_row
from traingate.extract.scan import HOLE, Unread, candidate_text
from traingate.extract.words import COUNTERS

_REDRAW = re.compile(r"[\r\x08]+")
_LINE = re.compile(r".*\n|.+")
_FRACTION = re.compile(r"\s*[-+]?\d+(\.\d*(?:[eE][-+]?\d*)?)?\s*")
_WORTH_A_SHAPE = 400  # characters


class LogReader:
    """`rank` is that of the lines, unless they say otherwise."""

    def __init__(self, new_format: Callable[[], Format], rank: int | None, ended_well: bool) -> None:
        self._formats: dict[tuple[int | None, int | None], Format] = defaultdict(new_format)
        self._rank, self._ended_well = rank, ended_well
        self._unprefixed = self._formats[rank, None]
        self._recent: deque[tuple[str, Row | LikeRows]] = deque(maxlen=16)
        self._numbered: bool | None = None  # whether the trainer starts its lines as srun would
        self._shape: tuple[str, Shape] | None = None

    def rows(self, blocks: Iterable[bytes], keywords: tuple[str, ...] = ()) -> Iterator[Row | LikeRows]:
        for text in candidate_text(blocks, keywords or self._unprefixed.keywords):
            text = text.replace("\r\n", "\n") if "\r" in text else text
            if self._numbered is None:
                self._numbered = self._unprefixed._precedence >= GENERIC and numbers_are_steps(text)
            if len(text) < _WORTH_A_SHAPE or text[-1] != "\n" or not (shaped := self._shape_for(text)):
                yield from self._one_by_one(_LINE.findall(text))
                continue
            line, shape = shaped
            for other, group in groupby(shape.regex.findall(text), itemgetter(-1)):
                if other:
                    yield from self._one_by_one(other for _ in group)
                else:
                    self._recent.append((line, run := LikeRows(shape.row, list(group))))
                    yield run

    def _split(self, line: str) -> tuple[str, int | None, int | None]:
        return (
            (line, self._rank, None)
            if self._numbered and has_bare_prefix(line)
            else split_prefix(line, self._rank)
        )

    def _shape_for(self, text: str) -> tuple[str, Shape] | None:
        """That of the line in the middle. Most lines of a long log are like it, and are read at once."""
        start = text.rfind("\n", 0, len(text) // 2) + 1
        if self._shape and (known := self._shape[1].regex.match(text, start)) and not known.groups()[-1]:
            return self._shape
        line = text[start : text.index("\n", start)]
        if not line.isprintable() or len(split_interrupted(line, self._rank)) > 1:
            return None
        own, rank, task = self._split(line)
        if shape := self._formats[rank, task]._shape(line.removesuffix(own), own):
            row = shape.row if shape.row.rank is not None else replace(shape.row, rank=rank, task=task)
            self._shape = own, Shape(shape.regex, row)
        return self._shape

    def _one_by_one(self, lines: Iterable[str]) -> Iterator[Row]:
        read, may_have_prefix, remember = (
            self._unprefixed.read_line,
            MAY_HAVE_PREFIX.match,
            self._recent.append,
        )
        for line in lines:
            if line[-1] != "\n" or "\r" in line or "\x08" in line or "\0" in line or may_have_prefix(line):
                yield from self._with_care(line)
                continue
            for row in map(as_row, read(line := line[:-1]) or ()):
                if row.rank is None:
                    row.rank = self._rank
                remember((line, row))
                yield row

    def _with_care(self, line: str) -> Iterator[Row]:
        ended, overdrawn, has_hole = line.endswith(("\n", "\r")), line.endswith("\r"), "\0\0" in line
        parts = split_interrupted(line.rstrip("\r\n").replace("\0", ""), self._rank)
        for part in parts:
            text, rank, task = self._split(part)
            states = _REDRAW.split(text.strip("\r\x08")) if "\r" in text or "\x08" in text else (text,)
            for index, state in enumerate(states, 1 - len(states)):  # the last has index 0
                if len(states) > 1 and rank is not None:  # srun labels each redraw
                    state, rank, _ = split_prefix(state, rank)
                rows = self._read(part, len(part) - len(text), state, rank, task)
                if index or overdrawn:
                    for row in rows:
                        row.draft = True
                elif not ended or part is not parts[-1]:
                    earlier = [
                        (t, r) for t, r in self._recent if (r if isinstance(r, Row) else r.row).rank == rank
                    ]
                    rows = _doubt_if_cut(state, rows, earlier or self._recent, self._ended_well)
                if has_hole and any(row.values for row in rows):
                    raise Unread(HOLE)
                self._recent.extend((state, row) for row in rows)
                yield from rows

    def _read(self, part: str, prefix: int, text: str, rank: int | None, task: int | None) -> list[Row]:
        format = self._formats[rank, task]
        rows = list(map(as_row, format.read_line(text) or ()))
        if prefix and not hasattr(format, "name") and not any(row.values for row in rows):
            # A user's pattern may claim what looks like a prefix, such as a step.
            whole = list(map(as_row, format.read_line(part[:prefix] + text)))
            if any(row.values for row in whole):
                rows, rank = whole, self._rank if has_bare_prefix(part) else rank
        for row in rows:
            if row.rank is None:
                row.rank, row.task = rank, task
        return rows


def _doubt_if_cut(
    text: str, rows: list[Row], recent: Iterable[tuple[str, Row | LikeRows]], ended_well: bool
) -> list[Row]:
    """Tells a line that was cut short from one that only lacks its ending.

    `recent` are the lines before, each with what it gave.
    """
    earlier: list[tuple[str, Row]] = []
    for line, item in recent:
        if isinstance(item, Row):
            earlier.append((line, item))
        else:
            for found in item.found[-16:]:
                earlier.append(
                    (line, replace(item.row, values=dict(zip(item.row.values, found, strict=False))))
                )
    doubt = Doubt(f"its line is half-written and ends in {text.strip()[-40:]!r}", lost=True)
    given = {name for row in rows for name in row.values}
    start = skeleton(text.rstrip("."))
    shapes = {skeleton(line): row for line, row in earlier if row.values}
    if start and start not in shapes:
        # The beginning of a line that came before, which lacks some of its values.
        for shape, model in shapes.items():
            if shape.startswith(start) and (
                missing := [n for n in model.values if n not in given | COUNTERS]
            ):
                rows = [*rows, replace(model, step=None, values=dict.fromkeys(missing, doubt), draft=False)]
                ended_well = False
                break
    for row in rows:
        name, value = next(reversed(row.values.items()), ("", None))
        if isinstance(value, str) and text.endswith((value, f"{value}.")):
            before = [other.values[name] for _, other in earlier if name in other.values]
            if not ended_well or _lost_digits(text[text.rindex(value) :], before):
                row.values[name] = doubt
    return rows


def _lost_digits(value: str, before: list[Value]) -> bool:
    forms = list(map(_form, before))
    usual, form = (forms or [None])[-1], _form(value)
    fixed = usual is not None and len(set(forms)) == 1 and (len(forms) > 1 or "e" in usual)
    shorter = fixed and usual is not None and form is not None and len(usual) > max(3, len(form))
    return shorter or (form == "." and len(usual or "") > 1)


def _form(value: Value) -> str | None:
    """What follows the whole part, with every digit as 0."""
    match = _FRACTION.fullmatch(value) if isinstance(value, str) else None
    return re.sub(r"\d", "0", match[1] or "").lower().replace("-", "+") if match else None
