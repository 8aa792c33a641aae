"""Opening what a job wrote, gzipped or not."""

import codecs
import gzip
import os
import re
import stat
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from traingate.errors import UserError
from traingate.records.text import decode, without_codes

BLOCK_BYTES = 2**18  # small enough to stay in the processor's cache between searches


class Part(NamedTuple):
    """A file from some byte on. What lies before is an earlier run's."""

    path: Path
    start: int = 0

    @contextmanager
    def opened(self) -> Iterator[BufferedIOBase]:
        try:
            if not stat.S_ISREG(os.stat(self.path).st_mode):  # opening a pipe could block for ever
                raise UserError(f"{self.path}: is not a regular file")
            with open(self.path, "rb") as file:
                file.seek(self.start)
                yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{self.path}: the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror or error}") from None

    def blocks(self) -> Iterator[bytes]:
        """Without a BOM."""
        with self.opened() as file:
            block = file.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            while block:
                yield block
                block = file.read(BLOCK_BYTES)

    def last_lines(self) -> list[str]:
        """Of about the last MB, without colours. Each drawing of a redrawn line is one."""
        with self.opened() as file:
            if not isinstance(file, gzip.GzipFile):
                file.seek(max(self.start, self.path.stat().st_size - 4 * BLOCK_BYTES))
            content = b"".join(deque(iter(lambda: file.read(BLOCK_BYTES), b""), maxlen=5))
        return re.split(r"[\r\n\x08]+", without_codes(decode(content)).replace("\0", ""))
