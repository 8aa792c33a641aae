"""Text files as people and spreadsheets save them."""

import codecs
import re

_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>MDEc])")


def decode(content: bytes) -> str:
    """UTF-8 or UTF-16 with or without a BOM, else Windows-1252; any line ending.

    >>> decode("a\\r\\né".encode("utf-16")), decode(b"\\xe9")
    ('a\\né', 'é')
    """
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_codes(text: str) -> str:
    """Less a terminal's colour and cursor codes. A jump to the first column becomes a carriage return."""
    return _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text)) if "\x1b" in text else text
