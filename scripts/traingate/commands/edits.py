"""Changes to users' files, shown as a diff that `git apply` and `patch -p1` take."""

import codecs
import difflib
import os
from dataclasses import dataclass
from pathlib import Path

from traingate.records.files import write_text
from traingate.records.text import decode_strictly


@dataclass
class Edit:
    path: Path
    text: str  # with plain newlines

    def diff(self) -> str:
        name = os.path.relpath(self.path)
        lines = difflib.unified_diff(
            _lines(self._old().decode(errors="replace")),
            _lines(self._as_saved()),
            f"a/{name}" if self.path.exists() else os.devnull,
            f"b/{name}",
        )
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )

    def write(self) -> None:
        real = self.path.resolve()
        mode = real.stat().st_mode if real.exists() else None
        write_text(real, self._as_saved())
        if mode is not None:
            real.chmod(mode)

    def _old(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _as_saved(self) -> str:
        old = self._old()
        mark = "\ufeff" if old.startswith(codecs.BOM_UTF8) else ""
        return mark + (self.text.replace("\n", "\r\n") if b"\r\n" in old else self.text)


def text_of(path: Path) -> str:
    return decode_strictly(path.read_bytes(), path)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
