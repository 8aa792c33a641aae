"""JSON, parsed with its numbers left as text so that the printed digits are kept."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from traingate.errors import UserError
from traingate.records.text import decode

MAX_BYTES = 64 * 2**20


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record = {}
        for index, (key, value) in enumerate(pairs):
            record[f"{key}_{index + 1}" if key in record else key] = value
    return record


DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, strict=False, object_pairs_hook=_keep_repeats
)


def read_document(blocks: Iterable[bytes], path: Path) -> Any:
    content = bytearray()
    for block in blocks:
        content += block
        if len(content) > MAX_BYTES:
            raise UserError(f"{path}: a JSON file may have at most {MAX_BYTES >> 20} MB; use JSON Lines")
    try:
        return DECODER.decode(decode(bytes(content)))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: not JSON: {error.msg} (column {error.colno})") from None


def object_at(line: str, start: int) -> tuple[Any, int]:
    """The JSON value that starts there and where it ends, or None for one that is garbled."""
    try:
        return DECODER.raw_decode(line, start)
    except (ValueError, RecursionError):
        return None, len(line)
