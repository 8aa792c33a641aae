"""A pattern that would fit the lines that a log repeats."""

import re
from collections import defaultdict

from traingate.extract.masking import skeleton, split
from traingate.extract.prefixes import split_prefix
from traingate.records.text import without_codes


def suggestion(sample: bytes) -> str:
    """Empty if no kind of line repeats with changing numbers.

    >>> print(suggestion(b"seed 1\\n<1> 0.5 ok\\n<2> 0.25 ok\\n"))
    lines such as '<2> 0.25 ok' repeat, which this pattern reads: '<(?P<step>\\d+)>\\s+(?P<value>\\S+)'
    """
    kinds: dict[str, list[list[str]]] = defaultdict(list)
    for line in without_codes(sample.decode("utf-8", "replace")).splitlines():
        if len(line := split_prefix(line, None)[0].strip()) < 500 and "%|" not in line:  # no bars
            kinds[skeleton(line)].append(split(line))
    best: tuple[tuple[bool, bool, int], str] = (False, False, 0), ""
    for lines in kinds.values():
        columns = {at: [parts[at] for parts in lines] for at in range(1, len(lines[0]), 2)}
        # The parts of a date or a time change too.
        joined = (at for at in columns if {lines[0][at - 1], lines[0][at + 1]} & {":", "-", "/"})
        clock = {at for at in joined if "." not in lines[0][at] or lines[0][at - 1] == ":"}
        changing = [at for at, column in columns.items() if len(set(column)) > 1 and at not in clock]
        if not changing:
            continue
        decimals = [at for at in changing if not all(number.isdigit() for number in columns[at])]
        value = (decimals or changing[::-1])[0]
        step = next((at for at in changing if at < value and at not in decimals), None)
        shown = f"lines such as {''.join(lines[-1])[:120]!r} repeat"
        hint = f"{shown}, which this pattern reads: '{_pattern(lines[-1], step, value)}'"
        best = max(best, ((bool(decimals), step is not None, len(lines)), hint))
    return best[1]


def _pattern(parts: list[str], step: int | None, value: int) -> str:
    first = step or value
    while first > 1 and not parts[first - 1].strip():  # a pattern needs some text to hold on to
        first -= 2
    ends_cleanly = parts[value + 1][:1] in ("", " ", "\t", ",")
    groups = {step: r"(?P<step>\d+)", value: r"(?P<value>\S+)" if ends_cleanly else r"(?P<value>[\d.]+)"}
    texts = [r"\s+".join(map(re.escape, re.split(r"\s+", text))).replace("'", ".") for text in parts]
    pattern = "".join(groups.get(at, r"\S+") if at % 2 else texts[at] for at in range(first - 1, value + 1))
    return pattern if parts[first - 1] else f"^{pattern}"
