"""Reads any file of metrics, for a build, for `traingate extract` and for expected values alike."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from traingate.errors import UserError
from traingate.extract.collect import RowGroup, Stream
from traingate.extract.detect import SAMPLE_BLOCKS, detect, samples, tables_in
from traingate.extract.format import GENERIC, Format, find_format
from traingate.extract.inputs import event_files
from traingate.extract.lines import LogReader
from traingate.extract.part import BLOCK_BYTES, Part
from traingate.extract.reader import explained, read_rows
from traingate.extract.review import reviewed
from traingate.extract.scan import candidate_text
from traingate.extract.stopped import mark_empty, mark_stopped
from traingate.extract.suggest import suggestion
from traingate.extract.tracks import Found, found_in
from traingate.records.series import Series


class FileReading(NamedTuple):
    format: str | None  # None where none was found, or a pattern was given
    tracks: list[Found]
    new_format: Callable[[], Format] | None
    was_detected: bool


def read_file(path: Path, format: str | None = None) -> list[Series]:
    """Raises UserError if it cannot be read, or holds no value."""
    parts = [Part(file) for file in (event_files(path) if path.is_dir() else [path])]
    found = [track.series for track in read_parts(parts, format).tracks if len(track.order)]
    if not found:
        raise UserError(no_metrics(Part(path)))
    return found


def clean_lines(path: Path) -> Iterator[str]:
    """Without colours and endings. Each drawing of a redrawn line is one."""
    with explained(path):
        for text in candidate_text(Part(path).blocks(), ()):
            yield from text.splitlines()


def no_metrics(part: Part) -> str:
    hint = suggestion(next(samples(part))) if part.path.is_file() else ""
    return f"{part.path}: holds no metrics in any known format" + (f"; {hint}" if hint else "")


def read_parts(
    parts: list[Part],
    format: str | None,
    pattern: tuple[str, str] | None = None,
    rank: int | None = None,
    ended_well: bool = True,
) -> FileReading:
    """Several parts are read as one. `pattern` is a metric's name and its regular expression."""
    new_format: Callable[[], Format] | None = None
    detected = not (format or pattern)
    keywords: tuple[str, ...] = ()
    with explained(parts[0].path if parts else Path()):
        if pattern:
            from traingate.extract.pattern import Pattern  # its library takes a while to load

            new_format = partial(Pattern, *pattern)
        elif cls := find_format(format) if format else next(filter(None, map(detect, parts)), None):
            new_format, format = cls, cls.name
            if format == "pairs" and parts[0].path.stat().st_size > SAMPLE_BLOCKS * BLOCK_BYTES:
                keywords = _keywords(tables_in(next(samples(parts[0])), cls))
        if new_format is None:
            return FileReading(None, [], None, detected)
        rows = (read_rows(part, new_format, rank, ended_well, keywords) for part in parts)
        tables = reviewed(chain.from_iterable(rows), own_names=pattern is not None)
    streams: dict[Stream, list[RowGroup]] = defaultdict(list)
    for table in tables:
        table.stream = (rank if table.stream[0] is None else table.stream[0], *table.stream[1:])
        if 0 < new_format()._precedence < GENERIC:  # a framework may mean something else by it
            table.columns.pop("world_size", None)
        streams[table.stream].append(table)
    tracks = []
    for own in streams.values():
        mark_empty(own)
        mark_stopped(own, found := list(found_in(own)))
        tracks += found
    return FileReading(format, tracks, new_format, detected)


def read_text(text: str, new_format: Callable[[], Format]) -> Iterator[Found]:
    rows = LogReader(new_format, None, True).rows([text.encode()])
    return found_in(reviewed(rows, own_names=isinstance(new_format, partial)))


def _is_loose(table: RowGroup) -> bool:
    return bool(
        table.wording and table.wording.loose & {column.own_name for column in table.columns.values()}
    )


def _keywords(tables: list[RowGroup]) -> tuple[str, ...]:
    """Parsing every line of a large log would take minutes. These find each kind of line in the sample."""
    if any(table.wording and table.wording.indented and table.wording.phase for table in tables):
        return ()  # Any line may be the title of a block.
    keywords: list[str] = []
    for table in sorted(tables, key=lambda table: not table.has_steps):
        names = [table.columns[name].own_name for name in table.numeric()]
        words = [max(re.split(r"\s", name), key=len) for name in names] if _is_loose(table) else ["="]
        if not any(keyword in word for keyword in keywords for word in words):
            keywords.append(next((word for word in words if "loss" in word), words[-1]))
        if table.heading:
            keywords.append(table.heading)
    return tuple(dict.fromkeys(keywords))
