"""The one parser of numbers, as logs print them and as tables hold them."""

import re
import unicodedata

# For the formats' own patterns; `number_in` reads whatever it matches.
NUMBER = (
    r"[-+−]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?(?:[eE][-+]?\d*)?|\.\d+(?:[eE][-+]?\d+)?"
    r"|(?i:nan|inf(?:inity)?)(?![a-rt-z]))"
)

_WRAPPER = re.compile(r"""(?:(?:[\w.]*(?:[Tt]ensor|[Aa]rray|float\d*|int\d*))?[(\['"*]\s*)+""")
_SPELLED = re.compile(
    r"""(?P<sign>[-+]?)
    (?: (?P<nan>(?i:nan)(?:\(\w*\))?|1\.\#(?:QNAN|SNAN|IND)0*) (?:m?s)?
      | (?P<inf>(?i:inf(?:inity)?)|∞|1\.\#INF0*) (?:m?s)?
      | (?P<digits>(?:[1-9]\d{0,2}(?:[,'_ ]\d{3})+|\d+)(?:\.\d+)?|\.\d+) \.? (?:[eEdD](?P<exponent>[-+]?\d+))?
        # A multiplier or a unit, but not an exponent that was cut short. 512B may be bytes.
        (?:(?P<times>[kKM]|(?:(?<=\.\d)|(?<=\.\d\d))[BT])(?![^\W_])
          | \ ?(?![eEkKMGBT](?![^\W\d_]))[^\W\d_]+(?:/[^\W\d_]+)*)?
    )
    \ ?%? (?:\([^()]*\))?
    (?: [.,;:!|)\]}>'"*]* | [)\]'"]*[,;|]\s*[^\d\s].* )""",
    re.VERBOSE,
)
_UNIT = re.compile(
    r" ?(?:(s)ec(?:onds?)?|(m)in(?:utes?)?|(h)(?:ou)?rs?|([mµun]?s|[mh]|[kKMGT]i?B|it/s))(?![\w:=])"
)
_DIGITS = re.compile(r"[-+]?(\d*)(?:\.(\d*))?(?:[eE]([-+]?\d{1,3}))?")


def number_in(text: str) -> str | None:
    """The number that `text` spells, as float() reads it, or None.

    >>> list(map(number_in, ("97%", "1,234.5", "-2e-3s,", "tensor(0.5,", "-nan(ind)", "1.2e-", "1.2k")))
    ['97', '1234.5', '-2e-3', '0.5', 'nan', None, '1.2e3']
    """
    text = text.strip()
    if len(text) > 400:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if wrapper := _WRAPPER.match(text):
        text = text[wrapper.end() :]
    if not (match := _SPELLED.fullmatch(text)):
        return None
    sign, nan, inf, digits, exponent, times = match.groups()
    if nan or inf:
        return "nan" if nan else f"{sign}inf"
    if not digits.replace(".", "").isdigit():
        digits = re.sub("[,'_ ]", "", digits)
    if times:
        exponent = str(int(exponent or 0) + 3 * " KMBT".index(times.upper()))
    return f"{sign}{digits}e{exponent}" if exponent else f"{sign}{digits}"


def unit_at(text: str) -> str:
    """The unit of time or size that the text starts with. Programs change these to suit the number.

    >>> [unit_at(text) for text in (" seconds,", "ms/step", "GiB", "it/s", " steps", " s:3")]
    ['s', 'ms', 'GiB', 'it/s', '', '']
    """
    return "".join(match.groups("")) if (match := _UNIT.match(text)) else ""


def unit_of(number: str) -> str:
    return unit_at(number.lstrip(" +-.,0123456789eE"))


def whole(value: object) -> int | None:
    """A step or a rank, which may be spelled 3, 3.0, 3,000 or 3/100."""
    if isinstance(value, str):
        if value.isdecimal() and len(value) < 19:
            return int(value)
        text = number_in(value.partition("/")[0])
        value = None if text is None else float(text)
    if isinstance(value, int | float) and abs(value) < 1e18 and value == int(value):
        return int(value)
    return None


def precision(text: str) -> tuple[float, int]:
    """One unit of the last printed digit, and the count of significant digits. Whole numbers are exact.

    >>> precision("0.0250"), precision("1.25E+01"), precision("97"), precision("nan")
    ((0.0001, 3), (0.1, 3), (0.0, 0), (0.0, 0))
    """
    match = _DIGITS.fullmatch(text) or _DIGITS.fullmatch(number_in(text) or "")
    if not match or not match[2]:
        return 0.0, 0
    unit = float(f"1e{min(int(match[3] or 0) - len(match[2]), 300)}")
    return unit, len((match[1] + match[2]).lstrip("0"))
