"""Tells a line that was cut short from one that only lacks its ending."""

import re
from collections.abc import Iterable
from dataclasses import replace

from traingate.extract.rows import Doubt, Row, Run, Value
from traingate.extract.slots import skeleton
from traingate.extract.words import COUNTERS

_FRACTION = re.compile(r"\s*[-+]?\d+(\.\d*(?:[eE][-+]?\d*)?)?\s*")


def doubt_if_cut(
    text: str, rows: list[Row], recent: Iterable[tuple[str, Row | Run]], ended_well: bool
) -> list[Row]:
    """`recent` are the lines before, each with what it gave."""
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
