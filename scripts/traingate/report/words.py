"""Numbers, times and users' text, made fit to read."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from traingate.records.text import without_codes

CODE = re.compile(r"`([^`\n]+)`")
# What XML forbids, what a terminal would obey, and what reorders the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class BuildName(str):
    """The page makes a link of it."""


Phrase = tuple[str, ...]


def printable(text: str) -> str:
    r"""
    >>> printable("\x1b[31mred\x1b[0m\r\nbell\x07")
    'red\nbell�'
    """
    text = without_codes(text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str, limit: int = 400) -> str:
    r"""
    >>> one_line("a\n  b"), one_line("abcdef", 4)
    ('a b', 'abc…')
    """
    return clip(" ".join(printable(text).split()), limit)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_lines(text: str, count: int, width: int = 300) -> str:
    lines = [clip(line, width) for line in printable(text).strip("\n").split("\n")]
    rest = [f"and {counted(len(lines) - count, 'more line')} in summary.json"] if lines[count:] else []
    return "\n".join(lines[:count] + rest)


def last_lines(text: str, count: int, width: int = 300) -> str:
    return "\n".join(clip(line, width) for line in printable(text).rstrip().split("\n")[-count:])


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "case"), counted(7200, "case")
    ('1 case', '7,200 cases')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], limit: int = 3) -> str:
    """
    >>> some(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(clip(name, 80) for name in names[:limit]) + more


def number(value: float | None) -> str:
    """
    >>> number(0.12345678), number(3279575117.0), number(None)
    ('0.123457', '3279575117', 'not finite')
    """
    if value is None:
        return "not finite"
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.6g}"


def movement(before: float, after: float) -> str:
    """
    >>> movement(10, 12), movement(0, 2)
    ('up 20%', 'from 0 to 2')
    """
    if before and 0.01 <= abs(relative := (after - before) / abs(before)) < 10:
        return f"{'up' if relative > 0 else 'down'} {abs(relative):.0%}"
    return f"from {number(before)} to {number(after)}"


def share(used: float) -> str:
    """Of a tolerance. An excess is never rounded down to what would pass."""
    if used <= 1:
        return "<1%" if 0 < used < 0.01 else f"{used:.0%}"
    if used < 1.1:
        return f"{max(used, 1.01):.2f}×"
    if used < 9.95:
        return f"{used:.1f}×"
    return f"{used:.0f}×" if used < 999.5 else ">999×"


def duration(seconds: float) -> str:
    """
    >>> duration(1.26), duration(119.7), duration(7500)
    ('1.3 s', '2 min 0 s', '2 h 5 min')
    """
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(iso: str) -> str:
    """
    >>> moment("2026-03-02T04:05:06+01:00")
    'Mon 2 Mar 2026, 03:05 UTC'
    """
    try:
        time = datetime.fromisoformat(iso)
    except ValueError:
        return iso
    if time.tzinfo:
        time = time.astimezone(UTC)
    return f"{time:%a} {time.day} {time:%b %Y, %H:%M} UTC"


def short_hash(text: str) -> str:
    """
    >>> short_hash("0123456789abcdef" * 4 + "-dirty"), short_hash("2.1.0")
    ('0123456789-dirty', '2.1.0')
    """
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30,}\b", r"\1", text)
