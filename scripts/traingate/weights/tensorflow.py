"""TensorFlow's checkpoints, which only the case's own environment can open."""

import atexit
import contextlib
import json
import math
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from traingate.weights import exporter
from traingate.weights.tensor import StoredTensor, chunks_at, read_chunks, without_repeats


class _Exporter:
    """One process for all of an environment's files, since importing a framework takes seconds."""

    def __init__(self, python: list[str]) -> None:
        self.python = python
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        command = [*python, "-c", Path(exporter.__file__).read_text()]
        pipe = subprocess.PIPE
        try:
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.errors)
        except OSError as error:
            self.errors.close()
            raise ValueError(f"{shlex.join(python)} does not start: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        atexit.register(self.close)

    def ask(self, path: Path) -> None:
        with contextlib.suppress(BrokenPipeError):  # next_line says why
            self.requests.write(json.dumps(str(path.absolute())).encode() + b"\n")
            self.requests.flush()

    def next_line(self) -> Any:
        for line in self.answers:
            if line.startswith(exporter.MARK):
                return json.loads(line.removeprefix(exporter.MARK))
        status = self.process.wait()
        self.errors.seek(0)
        last = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"{shlex.join(self.python)} ended with status {status}. {last}".strip())

    def close(self) -> None:
        for stream in self.requests, self.answers, self.errors:
            with contextlib.suppress(BrokenPipeError):
                stream.close()
        self.process.kill()
        self.process.wait()


_idle: dict[tuple[str, ...], _Exporter] = {}


def read_tensorflow(path: Path, python: list[str], spool: IO[bytes]) -> dict[str, StoredTensor]:
    """The values are copied to `spool`, an empty file that stays open while they are used."""
    process = _idle.pop(tuple(python), None) or _Exporter(python)
    tensors = []
    try:
        process.ask(path)
        while "error" not in (entry := process.next_line()):
            stored, count = np.dtype(entry["stored"]), math.prod(entry["shape"])
            chunks = partial(chunks_at, spool, spool.tell(), stored, count)
            spool.writelines(chunk.tobytes() for chunk in read_chunks(process.answers, stored, count))
            tensor = StoredTensor(entry["dtype"], tuple(entry["shape"]), chunks, entry["is_weight"])
            tensors.append((entry["name"], tensor))
    except BaseException:
        process.close()  # the rest of this answer must not be read as the next file's
        raise
    _idle[tuple(python)] = process
    if entry["error"]:
        raise ValueError(entry["error"])
    return without_repeats(tensors)
