"""A line as its numbers and the texts between them."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

# Digits that belong to a name, as in top1, Acc@5, top-5 or layer.3.loss, are no number.
FINITE = r"[0-9]++(?:(?<![0-9]{4})(?:,[0-9]{3})++(?![0-9]|,[0-9]))?+(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
_NUMBER = re.compile(
    r"(?=[-+.\dnNiI])(?<![\w@])(?<!\w\.)(?<![A-Za-z][-/])(?<![Tt]op )"
    rf"([-+]?(?:{FINITE}|\.\d++(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?)(?=(?:m?s)?(?![\w/-]| ?[:=]))"
    r"|(?<=[:-])(?:nan|inf)(?=-\w+:)))"
)
# In a masked line each number is one character of Unicode's private area, which says which number it is.
FIRST_SLOT, MOST_SLOTS = 0xE000, 1024
N = r"[\ue000-\ue3ff]"

split = _NUMBER.split  # gives text, number, text, ..., text


class Composed(NamedTuple):
    """A value that is not just one of the line's numbers."""

    template: str  # for str.format, given all of the line's numbers


Place = int | Composed  # of a value among the line's numbers


def masked(texts: tuple[str, ...]) -> str:
    first, *rest = (re.sub(N, " ", text) for text in texts[: MOST_SLOTS + 1])
    return first + "".join(chr(FIRST_SLOT + at) + text for at, text in enumerate(rest))


def skeleton(line: str) -> str:
    """Equal for lines that differ only in their numbers and padding."""
    return "0".join(" ".join(text.split()) for text in split(line)[::2])


@lru_cache(maxsize=1024)
def regex_like(
    prefix: str, texts: tuple[str, ...], named: tuple[tuple[int, str | None], ...]
) -> re.Pattern[str]:
    """For a `Shape`. Each of the `named` numbers is a group, or must be the given text."""
    source = re.escape(prefix)
    fixed = dict(named)
    for at, (text, after) in enumerate(pairwise(texts)):
        # Before a space, a looser pattern is twice as fast. What is then no number is found in converting it.
        number = r"[-0-9][-+.0-9eE]*+" if after[:1] in (" ", "") else f"-?{FINITE}"
        source += re.escape(text.rstrip(" ")) + " ++" * text.endswith(" ")
        source += FINITE if at not in fixed else re.escape(fixed[at] or "") or f"({number})"
    return re.compile(rf"{source}{re.escape(texts[-1])}\n|(.*\n)")
