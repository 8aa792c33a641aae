"""A line as its numbers and the texts between them."""

import re

# Digits that belong to a name, as in top1, Acc@5, top-5 or layer.3.loss, are no number.
FINITE = r"(?:\d{1,3}(?:,\d{3})++(?![\d,]\d|\d)|\d++)(?:\.\d++)?+(?:[eE][-+]?\d++)?+"
_NUMBER = re.compile(
    r"(?=[-+.\dnNiI])(?<![\w@])(?<!\w\.)(?<![A-Za-z][-/])(?<![Tt]op )"
    rf"([-+]?(?:{FINITE}|\.\d++(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?)(?=(?:m?s)?(?![\w/-]| ?[:=]))))"
)
# In a masked line each number is one character of Unicode's private area, which says which number it is.
FIRST_SLOT, MOST_SLOTS = 0xE000, 1024
N = r"[\ue000-\ue3ff]"

split = _NUMBER.split  # gives text, number, text, ..., text


def masked(texts: tuple[str, ...]) -> str:
    first, *rest = (re.sub(N, " ", text) for text in texts[: MOST_SLOTS + 1])
    return first + "".join(chr(FIRST_SLOT + at) + text for at, text in enumerate(rest))


def skeleton(line: str) -> str:
    """Equal for lines that differ only in their numbers and padding."""
    return "0".join(" ".join(text.split()) for text in split(line)[::2])
