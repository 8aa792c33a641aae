"""What the gate asks for, in the variable TRAINGATE_PROBE."""

from __future__ import annotations

import json
import os


class Options:
    def __init__(self) -> None:
        given = self.given = json.loads(os.environ["TRAINGATE_PROBE"])
        self.folder: str = given["folder"]
        self.steps: int | None = given.get("steps")
        self.dropout: bool = given.get("dropout", True)
        self.perturb: bool = given.get("perturb", False)
        # In an audit: "main", "recorded", "reference" or "twin". Each has a folder of that name.
        self.role: str = given.get("role", "")
        self.replay: str = given.get("replay", "")  # the folder of recorded batches and weights
        self.resume_with: list[str] | None = given.get("resume_with")

    @property
    def interferes(self) -> bool:
        """Then a crash or a hang may be the probe's doing, and is not held against the trainer."""
        return self.role in ("recorded", "reference", "twin")

    def folder_of(self, role: str) -> str:
        return os.path.join(os.path.dirname(self.folder), role)
