"""Series as lines of CSV. The csv module would take several times as long for millions of values."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from traingate.extract.tracks import Found
from traingate.records.arrays import running_steps
from traingate.records.series import NO_STEP, Series
from traingate.records.table import safe_cell

_AT_ONCE = 50_000


def cell(text: str) -> str:
    text = safe_cell(text)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text


def series_text(series: Series, before: str, after: str) -> Iterator[str]:
    """A line for each value: `before`, then metric, step, rank, instance and value, then `after`."""
    steps = running_steps(series)
    for start in range(0, len(steps), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        counts, values = steps[part].tolist(), series["values"][part].tolist()
        if NO_STEP in steps[part]:
            counts = ["" if count == NO_STEP else count for count in counts]
        place = f",{'' if series['rank'] is None else series['rank']},{cell(series['instance'] or '')},"
        texts = (f"{before}{cell(series['metric'])},", place, f"{after}\n")
        line = "{}%s{}%r{}".format(*(text.replace("%", "%%") for text in texts))
        yield line * len(values) % tuple(chain.from_iterable(zip(counts, values, strict=True)))


def in_file_order(tracks: list[Found]) -> Iterator[str]:
    for start in range(0, max((int(track.order[-1]) + 1 for track in tracks), default=0), _AT_ONCE):
        lines: list[str] = []
        places = []
        for track in tracks:
            part = slice(*np.searchsorted(track.order, [start, start + _AT_ONCE]))
            own = track.series | {
                "steps": running_steps(track.series)[part],
                "values": track.series["values"][part],
                "per_epoch": 0,
            }
            lines += "".join(series_text(own, "", "\0")).split("\0\n")[:-1]
            places.append(track.order[part])
        if lines:
            yield (
                "\n".join(map(lines.__getitem__, np.concatenate(places).argsort(kind="stable").tolist()))
                + "\n"
            )
