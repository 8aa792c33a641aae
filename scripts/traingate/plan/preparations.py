"""Data and environments that are made once, in a folder named after what goes into them."""

import hashlib
import json
import os
import re
from functools import cache
from pathlib import Path

from traingate.errors import UserError
from traingate.plan.programs import Programs
from traingate.records.origin import named_files, signature
from traingate.records.plan import Preparation

CONDA_TIMEOUT = 3600.0


class Preparations:
    def __init__(self, results: str, programs: Programs) -> None:
        self._root = os.path.join(results, ".prepared")
        self._programs = programs
        self._signature = cache(signature)
        self.by_folder: dict[str, Preparation] = {}

    def data(self, name: str, command: list[str], timeout: float) -> str:
        programs = self._programs.of(command, self._root, {})
        inputs = sorted(set(named_files((self._root, word) for word in command)) - programs.keys())
        content = [command, self._programs.digest(programs, []), *map(self._signature, inputs)]
        return self._add(name, content, command, None, timeout)

    def conda(self, path: Path) -> str:
        """The environment's prefix."""
        if path.is_dir():
            return str(path)
        if not (file := self._programs.file(str(path))):
            raise UserError(f"{path} is neither an environment file nor an environment's folder")
        return self._add(path.stem, file["sha256"], [], str(path), CONDA_TIMEOUT)

    def _add(self, name: str, content: object, command: list[str], conda: str | None, timeout: float) -> str:
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]
        folder = os.path.join(self._root, f"{re.sub(r'[^A-Za-z0-9_]', '_', name)}-{digest}")
        self.by_folder[folder] = Preparation(
            name=name, folder=folder, command=command, conda_file=conda, timeout=timeout
        )
        return folder
