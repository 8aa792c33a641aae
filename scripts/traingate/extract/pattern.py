"""A user's regular expression as a format. A line that it nearly matches is read too, never dropped."""

import importlib
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

from traingate.errors import UserError
from traingate.extract.format import Format
from traingate.extract.masking import regex_like, skeleton, split
from traingate.extract.rows import UNNAMED, Doubt, Row, Shape, Value, not_a_number
from traingate.records.numbers import number_in, whole

GROUPS = ("value", "step", "instance", "rank")
ALLOWED_SECONDS = 2.0  # for one line

_EXPONENT = re.compile(r"[eE][-+]?\d+")
_UP_TO_STEP = re.compile(r".*?\(\?P<step>[^()]*\)")
_NOT_FINITE = r"(?<![A-Za-z])[-+]?(?i:nan|inf(?:inity)?)\b"
_UNUSUAL = re.compile(rf"{_NOT_FINITE}|(?<![\w.-])-(?=\.?\d)|(?<=\d)[eE][-+]?\d+")
_PADDING = re.compile(rf"(?:(?<=[:=\[(/])|(?<=\s))\s+(?=[-+.]?\d|{_NOT_FINITE})")
_EXTRA_PADDING = re.compile(rf"(?<=\s)\s+(?=[-+.]?\d|{_NOT_FINITE})")

Match = regex.Match[str]


class _Compiled(NamedTuple):
    exact: regex.Pattern[str]
    any_value: regex.Pattern[str]  # with any text in the value's place
    steps: regex.Pattern[str] | None  # its beginning, up to the step
    keywords: tuple[str, ...]
    is_choosy: bool  # it may tell lines apart by their numbers


class Pattern(Format):
    def __init__(self, metric: str, source: str) -> None:
        self._metric, self._compiled = metric, _compiled(source)
        self.keywords = self._compiled.keywords
        self._last: Match | None = None  # that gave a number

    def read_line(self, line: str) -> list[Row]:
        exact, any_value, steps, *_ = self._compiled
        if matches := list(exact.finditer(line, timeout=ALLOWED_SECONDS)):
            return [self._row(match, line) for match in matches]
        for text, tried in _variants(line):
            if matches := list(exact.finditer(tried, timeout=ALLOWED_SECONDS)):
                return [self._row(match, text) for match in matches]
        near = any_value.search(line, timeout=ALLOWED_SECONDS) if self._last else None
        if near and self._last and _around(near) == _around(self._last):
            return [self._row(near, line)]
        step = steps.search(line, timeout=ALLOWED_SECONDS) if steps else None
        return [Row(whole(step["step"]), {})] if step else []

    def _shape(self, prefix: str, line: str) -> Shape | None:
        """Only where the groups are whole numbers of the line, and the pattern asks for no certain digits."""
        matches = list(self._compiled.exact.finditer(line, timeout=ALLOWED_SECONDS))
        if len(matches) != 1 or self._compiled.is_choosy:
            return None
        parts, names = split(line), {"step": UNNAMED, "value": self._metric}
        ends = list(accumulate(map(len, parts)))
        slots = {(ends[at - 1], ends[at]): at // 2 for at in range(1, len(parts), 2)}
        places = sorted((slots.get(matches[0].span(group), -1), group) for group in matches[0].groupdict())
        if any(at < 0 or group not in names for at, group in places):
            return None
        self._last = matches[0]
        like = regex_like(prefix, tuple(parts[::2]), tuple((at, None) for at, _ in places))
        return Shape(like, Row(None, {names[group]: "" for _, group in places}))

    def _row(self, match: Match, line: str) -> Row:
        groups = match.groupdict()
        if match.string is not line:
            groups = {
                name: line[slice(*match.span(name))] for name, text in groups.items() if text is not None
            }
        step, rank = groups.get("step"), groups.get("rank")
        row = Row(whole(step) if step else None, {}, groups.get("instance"), whole(rank) if rank else None)
        if (text := groups.get("value")) is None:
            return row
        if exponent := _EXPONENT.match(line, match.end("value")):
            text += exponent[0]  # [\d.]+ would read 9.5e-05 as 9.5
        value: Value = text
        if text.replace(".", "", 1).isdecimal() or number_in(text) is not None:
            self._last = match
        else:  # before the first number it is likely prose, such as "loss function: ..."
            value = Doubt(not_a_number(text).reason, is_nan=self._last is not None or row.step is not None)
        if (step and row.step is None) or (rank and row.rank is None):
            group = "step" if step and row.step is None else "rank"
            value = Doubt(f"its {group} {groups[group][:60]!r} is not a whole number", is_nan=True)
        row.values[self._metric] = value
        return row


def _variants(line: str) -> Iterator[tuple[str, str]]:
    """The line less the padding of its numbers, each with what to match: NaN and the like become digits."""
    for text in dict.fromkeys((line, _EXTRA_PADDING.sub("", line), _PADDING.sub("", line))):
        if text != line:
            yield text, text
        if (usual := _UNUSUAL.sub(_as_digits, text)) != text:
            yield text, usual


def _as_digits(match: re.Match[str]) -> str:
    return "0.".ljust(len(match[0]), "0") if match[0][-1].isalpha() else "0" * len(match[0])


def _around(match: Match) -> tuple[str, str]:
    start, end = match.span("value")
    return skeleton(match.string[:start]), skeleton(match.string[end:])


@lru_cache(maxsize=256)
def _compiled(source: str) -> _Compiled:
    try:
        groups = set(re.compile(source).groupindex)
    except (re.error, OverflowError, RecursionError) as error:
        raise UserError(f"the pattern {source!r} is not a regular expression: {error}") from None
    if strangers := groups.difference(GROUPS):
        raise UserError(f"the pattern has the group {min(strangers)!r}; there are: {', '.join(GROUPS)}")
    if "value" not in groups:
        raise UserError(r"the pattern needs a group named value, such as (?P<value>\S+)")
    # A group of digits alone would pass over NaN, and leave the last good value standing.
    minus = r"(?:(?<![\w.-])-(?=\.?\d))??"  # and so with a negative number
    exact = regex.compile(source.replace("(?P<value>", f"(?P<value>{_NOT_FINITE}|{minus}"))
    any_value = regex.compile(source.replace("(?P<value>", r"(?P<value>\s*(?:\w+\([^()]*\)|[^\s,;|]*)|"))
    keyword, steps = _required_word(source), None
    if (start := _UP_TO_STEP.match(source)) and "(?P<value>" not in start[0] and keyword:
        try:
            if len(word := _required_word(start[0])) > 1:
                steps, keyword = regex.compile(start[0]), word
        except re.error:  # the step is inside another group
            pass
    return _Compiled(
        exact,
        any_value,
        steps,
        (keyword,) if keyword else (),
        bool(re.search(r"[\d{]", source.replace("0-9", ""))),
    )


def _required_word(source: str) -> str:
    """The longest literal text without spaces that every match holds."""
    parsed = importlib.import_module("re._parser").parse(source)
    if parsed.state.flags & re.IGNORECASE:
        return ""
    text = "".join(chr(code) if str(op) == "LITERAL" and 32 < code < 127 else " " for op, code in parsed)
    return max(text.split(), key=len, default="")
