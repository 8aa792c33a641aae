"""Text search at the speed of grep. For more than one byte, C's strstr is ten times as fast as bytes.find."""

from collections.abc import Callable
from functools import cache, partial

_WORTH_STRSTR_BYTES = 2**15
_SAMPLE_BYTES = 2**12
_NEWLINE = b"\n"


def lines_holding(block: bytes, start: int, end: int, needles: tuple[bytes, ...], has_nul: bool) -> bytes:
    """Each line of block[start:end] that holds a needle, in order. Where nearly all do, also the rest."""
    first = block[start : min(end, start + _SAMPLE_BYTES)]
    if len(needles) == 1 and 4 * first.count(needle := needles[0]) > first.count(_NEWLINE) > 20:
        if first.count(needle) >= first.count(_NEWLINE) and not has_nul:
            return block[start:end]  # All may hold it, and a format passes over any that do not.
        *ended, last = block[start:end].split(_NEWLINE)  # where many lines hold it, searching saves nothing
        return _NEWLINE.join([*(line for line in ended if needle in line), last * (needle in last)])
    lines = {}
    use_c = end - start > _WORTH_STRSTR_BYTES and not has_nul
    forward, backward = block.find, block.rfind
    for needle in needles:
        find = _c_find(block, needle) if use_c and len(needle) > 1 else partial(forward, needle)
        line_end = start
        while 0 <= (at := find(line_end)) < end:
            line_end = forward(_NEWLINE, at, end) + 1 or end
            lines[line_end] = block[backward(_NEWLINE, start, at) + 1 or start : line_end]
    return b"".join([lines[key] for key in sorted(lines)] if len(needles) > 1 else lines.values())


def _c_find(block: bytes, needle: bytes) -> Callable[[int], int]:
    """Like block.find. The caller keeps the block alive; Python ends every bytes object with a NUL."""
    strstr = _strstr()
    address = strstr(block, b"")  # the empty text is found at the start
    return lambda start: (strstr(address + start, needle) or address - 1) - address


@cache
def _strstr() -> Callable[[bytes | int, bytes], int]:
    import ctypes

    strstr = ctypes.PyDLL(None).strstr
    strstr.argtypes, strstr.restype = (ctypes.c_void_p, ctypes.c_char_p), ctypes.c_void_p
    return strstr
