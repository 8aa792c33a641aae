"""Works out a file's format from a sample of its lines."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from traingate.errors import UserError
from traingate.extract.collect import RowGroup
from traingate.extract.documents import read_document
from traingate.extract.format import GENERIC, Format, all_formats, find_format
from traingate.extract.lines import LogReader
from traingate.extract.part import BLOCK_BYTES, Part
from traingate.extract.prefixes import split_prefix
from traingate.extract.reader import first_block, is_document
from traingate.extract.review import reviewed
from traingate.extract.scan import Unread, candidate_text
from traingate.extract.tables import columns_of
from traingate.extract.words import COUNTERS

SAMPLE_BLOCKS = 16  # 4 MB from the start; and a quarter as much from the end
_OF_A_KIND = 4
_PATIENCE = 4  # how many such samples to search for a framework, while no format finds steps


def detect(part: Part) -> type[Format] | None:
    """A framework's format if one finds metrics in the file, else a generic one."""
    formats, path = all_formats(), part.path
    with part.opened() as file:
        start = file.read(64)
    if binary := [format for format in formats if format()._knows_start(start)]:
        return binary[0]
    blocks = part.blocks()
    head = next(blocks, b"")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if is_document(head):
        try:
            document = read_document(chain([head], blocks), path)
        except UserError:
            if suffix == ".json" or not (found := _log_format(part, formats)):
                raise
            return found
        return next((f for f in formats if f._has("read_json") and f().read_json(document) is not None), None)
    if not head.strip() and not next(blocks, b""):
        return None
    found = None if suffix in (".csv", ".tsv") else _log_format(part, formats)
    if found is None or found.name in ("pairs", "curve", "columns"):
        columns = columns_of(first_block(part), path)
        if columns or suffix in (".csv", ".tsv"):
            return next(format for format in formats if format()._knows_columns(columns or ("",)))
    return found or (
        next(format for format in formats if format.name == "json") if suffix == ".json" else None
    )


def samples(part: Part) -> Iterator[bytes]:
    """A few lines of each kind, from a few MB at a time. The first has those of the file's end too."""
    blocks, tail = part.blocks(), b""
    first = list(islice(blocks, SAMPLE_BLOCKS))
    if (
        len(first) == SAMPLE_BLOCKS
        and (start := part.path.stat().st_size - SAMPLE_BLOCKS * BLOCK_BYTES // 4) > part.start
    ):
        tail = b"".join(Part(part.path, start).blocks()).partition(b"\n")[2]
    yield _few_of_each_kind(b"".join([*first, b"\n", tail]))
    while stretch := b"".join(islice(blocks, SAMPLE_BLOCKS)):
        yield _few_of_each_kind(stretch)


@lru_cache(maxsize=1)  # detection and reading both ask for the first
def _few_of_each_kind(text: bytes) -> bytes:
    lines, kinds = text.split(b"\n"), text.translate(None, b"0123456789").split(b"\n")
    places = []
    if len(counts := Counter(kinds)) > 500:
        seen: Counter[bytes] = Counter()
        for at, kind in enumerate(kinds):
            seen[kind] += 1
            places += [at] * (seen[kind] <= _OF_A_KIND)
    else:
        for kind, count in counts.items():
            at = -1
            places += [at := kinds.index(kind, at + 1) for _ in range(min(count, _OF_A_KIND))]
    return b"".join(lines[at][-BLOCK_BYTES:] + b"\n" for at in sorted(places)).replace(b"\0", b"")


def _log_format(part: Part, formats: list[type[Format]]) -> type[Format] | None:
    # A user's format is detected only by its signature, and key_value is a part of pairs.
    formats = [
        f for f in formats if f._has("read_line") and (f._precedence or f.signature) and f.name != "key_value"
    ]
    generic = None
    for number, sample in enumerate(samples(part), 1):
        for format in formats:
            if tables := tables_in(sample, format):
                # One printed dictionary does not make a log the Trainer's.
                is_lone = format.name == "huggingface" and _rows(tables) == 1
                if (
                    is_lone
                    and _rows(tables_in(sample, find_format("pairs"))) > 3
                    and "_runtime" not in "".join(tables[0].columns)
                ):
                    continue
                if format._precedence < GENERIC or any(table.has_steps for table in tables):
                    return format
                generic = generic or format
        if generic and number >= _PATIENCE:
            break
    return generic


def _rows(tables: list[RowGroup]) -> int:
    return sum(len(table.order) for table in tables)


def tables_in(sample: bytes, format: type[Format]) -> list[RowGroup]:
    """Those that hold metrics."""
    with suppress(Unread):
        signature = re.compile(format.signature or "", re.MULTILINE)
        text = "".join(candidate_text([sample], format.keywords))
        if not format._precedence:  # a user's signature is for lines as `read_line` gets them
            text = "\n".join(split_prefix(line, None)[0] for line in text.splitlines())
        if text and signature.search(text):
            tables = reviewed(LogReader(format, None, True).rows([sample]), own_names=False)
            return [table for table in tables if set(table.numeric()) - COUNTERS]
    return []
