"""Data and environments that are made once, in a folder named after what goes into them."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from traingate.config.load_suite import LoadedSuite
from traingate.errors import UserError
from traingate.plan.programs import Programs
from traingate.plan.tracked import TrackedFiles
from traingate.records.origin import named_files, named_folders, signature
from traingate.records.plan import Preparation

CONDA_TIMEOUT = 3600.0


class Preparations:
    def __init__(self, results: str, programs: Programs, tracked: TrackedFiles) -> None:
        self._root = os.path.join(results, ".prepared")
        self._programs, self._tracked = programs, tracked
        self._signature = cache(signature)
        self.by_folder: dict[str, Preparation] = {}

    def data(self, name: str, step: Mapping[str, Any], suite: LoadedSuite) -> str:
        """`step` holds the rendered keys."""
        command = step["command"]
        programs = self._programs.of(command, self._root, {})
        named = sorted(set(named_files((self._root, word) for word in command)) - programs.keys())
        content = [command, self._programs.digest(programs, []), *map(self._signature, named)]
        if step["inputs"] is None:
            state = self._tracked.digest(suite, map(os.path.dirname, [*programs, *named]))
            if folders := set(named_folders(((self._root, word) for word in command), self._root)):
                state = _digest([state, *map(self._signature, sorted(folders))])
        else:
            patterns = [os.path.join(glob.escape(str(suite.file.parent)), own) for own in step["inputs"]]
            for pattern in patterns:
                if not self._programs.matches(pattern):
                    raise suite.document.error(("prepare", name, "inputs"), f"no file matches {pattern}")
            state = _digest(self._programs.digest([], patterns)) if patterns else ""
        return self._add(name, _digest(content) + (state and f"+{state}"), command, None, step["timeout"])

    def conda(self, path: Path) -> str:
        """The environment's prefix."""
        if path.is_dir():
            return str(path)
        if not (file := self._programs.file(str(path))):
            raise UserError(f"{path} is neither an environment file nor an environment's folder")
        return self._add(path.stem, _digest(file["sha256"]), [], str(path), CONDA_TIMEOUT)

    def _add(self, name: str, digest: str, command: list[str], conda: str | None, timeout: float) -> str:
        folder = os.path.join(self._root, f"{re.sub(r'[^A-Za-z0-9_]', '_', name)}-{digest}")
        self.by_folder[folder] = Preparation(
            name=name, folder=folder, command=command, conda_file=conda, timeout=timeout
        )
        return folder


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]
