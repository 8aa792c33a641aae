"""Versioned JSON files, placed by rename so that no reader sees half of one."""

from __future__ import annotations

import json
import os
from contextlib import contextmanager

from traingate.errors import UserError

TYPE_CHECKING = False  # The per-case step imports this; typing and pathlib would slow every job.
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, TextIO

FORMAT = 1


@contextmanager
def replacing(path: str | os.PathLike[str], private: bool = False) -> Iterator[TextIO]:
    """A file that may hold secrets is `private`: only its owner can read it."""
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")
    try:
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with open(handle, "w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        os.replace(draft, path)
    except BaseException:
        if os.path.lexists(draft):
            os.unlink(draft)
        raise


def write_text(path: str | os.PathLike[str], text: str, private: bool = False) -> None:
    with replacing(path, private) as file:
        file.write(text)


def write_json(path: str | os.PathLike[str], content: Mapping[str, object], private: bool = False) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}) + "\n", private)


def read_json(path: str | os.PathLike[str]) -> Any:
    """Raises FileNotFoundError if absent, and UserError if damaged or from a later release."""
    with open(path, "rb") as file:
        try:
            content = json.load(file)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}: damaged, not JSON ({error})") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path}: damaged, it has no format version")
    if content["format"] > FORMAT:
        raise UserError(f"{path}: format {content['format']} needs a later release of traingate")
    return content
