"""Text files as people and spreadsheets save them."""

import json
import re

_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>MDEc])")


def encoding_of(start: bytes) -> str:
    """UTF-8, or UTF-16 or UTF-32 where the first bytes show it. JSON's rule fits any text."""
    return json.detect_encoding(start) if not start.startswith(b"\0\0") else "utf-8"  # a hole, not UTF-32


def decode(content: bytes) -> str:
    """With any line ending. What is not Unicode is taken for Windows-1252, as Excel saves it.

    >>> decode("a\\r\\né".encode("utf-16")), decode(b"\\xe9")
    ('a\\né', 'é')
    """
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_codes(text: str) -> str:
    """Less a terminal's colour and cursor codes. A jump to the first column becomes a carriage return."""
    return _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text)) if "\x1b" in text else text
