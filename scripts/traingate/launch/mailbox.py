"""The files by which the runner and the shims of one layer talk, across nodes.

The runner creates every file beforehand: NFS shows a file's new content at the next open, but can hide a
new file for a minute.
"""

from __future__ import annotations

import json

from traingate.records.files import read_json, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from traingate.launch.shapes import Layer, Setting

FROM_RUNNER = "runner"


class Mailbox:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def create(self, layer: Layer, setting: Setting) -> None:
        write_json(f"{self.folder}/launch.json", {"layer": layer, "setting": setting})
        for sender in (FROM_RUNNER, *range(len(layer["processes"]))):
            open(f"{self.folder}/{sender}", "x").close()

    def launch(self) -> tuple[Layer, Setting]:
        content = read_json(f"{self.folder}/launch.json")
        return content["layer"], content["setting"]

    def post(self, sender: int | str, message: dict[str, object]) -> None:
        with open(f"{self.folder}/{sender}", "a") as file:
            file.write(json.dumps(message) + "\n")

    def read(self, sender: int | str) -> list[dict[str, Any]]:
        """A shim posts once when it starts and once when its process has ended."""
        with open(f"{self.folder}/{sender}", "rb") as file:
            return [json.loads(line) for line in file if line.endswith(b"}\n") and line.startswith(b"{")]

    def remove(self) -> None:
        import shutil

        shutil.rmtree(self.folder, ignore_errors=True)
