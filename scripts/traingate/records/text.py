"""Text as files and terminals hold it."""

import re

from traingate.errors import UserError

_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>MDEc])")


def decode(content: bytes) -> str:
    """What a program wrote: UTF-8 with any line ending, in which a bad byte harms no other."""
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def decode_strictly(content: bytes, path: object) -> str:
    """What a person wrote, of which no letter may be lost."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: is not UTF-8; save the file as UTF-8") from None


def without_codes(text: str) -> str:
    """Less a terminal's colour and cursor codes. A jump to the first column becomes a carriage return."""
    return _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text)) if "\x1b" in text else text
