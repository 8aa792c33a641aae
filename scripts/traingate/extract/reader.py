"""The rows of one file, in a given format."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from traingate import plugins
from traingate.errors import UserError
from traingate.extract.documents import object_at, read_document
from traingate.extract.format import Format
from traingate.extract.lines import LogReader
from traingate.extract.part import Part
from traingate.extract.rows import LikeRows, Row, as_row
from traingate.extract.scan import Unread
from traingate.extract.tables import MetricTable, columns_of
from traingate.records.text import decode

_JSON_START = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]])')


def read_rows(
    part: Part,
    new_format: Callable[[], Format],
    rank: int | None,
    ended_well: bool,
    keywords: tuple[str, ...] = (),
) -> Iterator[Row | LikeRows]:
    """A format may read several kinds of file. The file's start shows which this is."""
    format, path = new_format(), part.path
    reads_lines = format._has("read_line")
    if format._has("read_file"):
        with part.opened() as file:
            try:
                yield from map(as_row, format.read_file(file))
            except ValueError as error:
                raise (error if plugins.blame(error) else UserError(f"{path}: {error}")) from None
        return
    blocks = part.blocks()
    head = next(blocks, b"")
    if not head.strip() and not (head := head + next(blocks, b"")).strip() and not reads_lines:
        return
    content = chain([head], blocks)
    if format._has("read_json") and (not reads_lines or is_document(head)):
        if (rows := format.read_json(read_document(content, path))) is None:
            raise UserError(f"{path}: is JSON, but not in the format {format.name}")
        yield from map(as_row, rows)
    elif format._has("_knows_columns") and (not reads_lines or columns_of(first_block(part), path)):
        header = MetricTable([first_block(part)], path).heading() if part.start else b""
        yield from MetricTable(chain([header], content), path).rows(ended_well)
    elif reads_lines:
        yield from LogReader(new_format, rank, ended_well).rows(content, keywords)
    else:
        raise UserError(f"the format {format.name} has none of read_line, read_json and read_file")


def first_block(part: Part) -> bytes:
    """Of the whole file, up to a line's end: a table that is appended to has its header there."""
    head = next(Part(part.path).blocks(), b"")
    return head[: head.rfind(b"\n") + 1 or None]


def is_document(head: bytes) -> bool:
    """Whether it starts as JSON does, and not as a log whose first line is JSON."""
    if not _JSON_START.match(head):
        return False
    text = decode(head).strip()
    first, end = object_at(text, 0)
    return first is None or end == len(text)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading becomes a UserError, be it in a user's own format."""
    try:
        yield
    except Unread as error:
        raise UserError(f"{path}: {error}") from None
    except TimeoutError:
        cause = "the pattern takes too long; it backtracks, as a nested repeat such as (a+)+ does"
        raise UserError(f"{path}: {cause}") from None
    except (Exception, SystemExit) as error:
        if blame := plugins.blame(error):
            raise UserError(f"{path}: its format failed at {blame}") from None
        if isinstance(error, RecursionError):
            raise UserError(f"{path}: the JSON is nested too deeply") from None
        raise
