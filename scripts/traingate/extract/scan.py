"""Finds the few lines of a large log that can hold metrics, without splitting it into lines."""

import re
from collections.abc import Iterable, Iterator

from traingate.records.text import without_codes

MAX_LINE_BYTES = 2**20
_STRETCH_BYTES = 2**15
_SAMPLE_BYTES = 2**12
# A program may pad a name with NUL bytes. Lost writes leave them at a line's start, or a page of them.
_HOLE = re.compile(rb"^\0{4}|\0{300}", re.MULTILINE)


class Unread(Exception):
    """Part of the log could have held metrics, and cannot be read."""


HOLE = "has a hole of NUL bytes where lines were lost, as when several hosts append to one file"


def candidate_text(
    blocks: Iterable[bytes], keywords: tuple[str, ...], any_case: bool = False
) -> Iterator[str]:
    """Stretches of the lines that hold any keyword, without colours. A last line with no ending comes too.

    With `any_case`, the keywords are given in lower case.
    """
    needles = tuple(keyword.encode() for keyword in keywords)
    found, has_hole = bytearray(), False
    for block, start, end in _whole_lines(blocks, needles):
        has_nul = block.find(b"\0", start, end) >= 0
        has_hole = has_hole or (has_nul and bool(_HOLE.search(block, start, end)))
        ends_line = block[end - 1] == ord("\n")
        if found and (len(found) > _STRETCH_BYTES or not ends_line or found[-1] != ord("\n")):
            yield _text(found)
            found.clear()
        if not needles or not (ends_line or block[end - 1] == ord("\r")):
            found += block[start:end]
            continue
        if max(map(len, needles)) > 1 and block.find(b"\x1b", start, end) >= 0:  # a code may split a keyword
            block = _text(_lines_holding(block, start, end, (*needles, b"\x1b"), has_nul, any_case)).encode()
            start, end = 0, len(block)
        found += _lines_holding(block, start, end, needles, has_nul, any_case)
    if found:
        yield _text(found)
    if has_hole:
        raise Unread(HOLE)


def _lines_holding(
    block: bytes, start: int, end: int, needles: tuple[bytes, ...], has_nul: bool, any_case: bool
) -> bytes:
    """Each line of block[start:end] that holds a needle, in order. Where nearly all do, also the rest."""
    searched = block.lower() if any_case else block
    first = searched[start : min(end, start + _SAMPLE_BYTES)]
    most, ends = max(map(first.count, needles)), first.count(b"\n")
    if most >= ends > 20 and not has_nul:
        return block[start:end]  # All may hold one, and a format passes over any that do not.
    if len(needles) == 1 and not any_case and 4 * most > ends > 20:
        needle = needles[0]
        *ended, last = block[start:end].split(b"\n")  # where many lines hold it, searching saves nothing
        return b"\n".join([*(line for line in ended if needle in line), last * (needle in last)])
    lines = {}
    forward, backward = searched.find, searched.rfind
    for needle in needles:
        line_end = start
        while (at := forward(needle, line_end, end)) >= 0:
            line_end = forward(b"\n", at, end) + 1 or end
            lines[line_end] = block[backward(b"\n", start, at) + 1 or start : line_end]
    return b"".join([lines[key] for key in sorted(lines)] if len(needles) > 1 else lines.values())


def _text(content: bytes | bytearray) -> str:
    return without_codes(content.decode("utf-8", "replace"))


def _whole_lines(blocks: Iterable[bytes], needles: tuple[bytes, ...]) -> Iterator[tuple[bytes, int, int]]:
    """Stretches that end where a line or a redraw does, less any line beyond the limit."""
    rest, skipping, lost = b"", False, False
    for block in blocks:
        if skipping:
            ends = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
            skipped = rest + block[: min(ends, default=len(block))]
            lost = lost or any(needle in skipped for needle in needles)
            if not ends:
                rest = skipped[-256:]  # a needle may straddle two blocks
                continue
            rest, skipping, block = b"", False, block[min(ends) :]
        end = block.rfind(b"\n") + 1
        if not end and len(rest) > MAX_LINE_BYTES // 2:
            end = block.rfind(b"\r") + 1
        if end:
            start = (block.find(b"\n") + 1 or end) if rest else 0
            if rest:  # only the line that straddles two blocks is copied
                yield rest + block[:start], 0, len(rest) + start
            if start < end:
                yield block, start, end
            rest = block[end:]
        else:
            rest += block
        if len(rest) > MAX_LINE_BYTES:
            skipping = True
            lost = lost or not needles or any(needle in rest for needle in needles)
    if rest and not skipping:
        yield rest, 0, len(rest)
    if lost:
        raise Unread(f"a line longer than {MAX_LINE_BYTES >> 20} MB may hold metrics, and was not read")
