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
        self.resume_with: list[str] | None = given.get("resume_with")
        # In an audit: "main" records its first updates, and "reference" plays them again.
        self.role: str = given.get("role", "")
        self.replay: str = given.get("replay", "")  # the folder of recorded rows and weights
        self.operands: bool = given.get("operands", False)  # record rows as operands, in spite of a loader
        self.copy_start: bool = given.get("copy_start", False)  # record the first weights, however large
        self.source: str = given.get("source", "main")  # the start that is played again
        self.dealing: str = given.get("dealing", "whole")  # see replay/dealing.py
        self.teams: list[list[int]] = given.get("teams", [])  # ranks that share their rows
        self.accumulates: int = given.get("accumulates", 0)  # micro-batches in an update, where known
        self.shares: dict[str, list[float]] = given.get("shares", {})  # of the parts, by the step's index
        self.own_gradient: bool = given.get("own_gradient", False)  # step with it, not with the recorded one
        self.one_update: bool = given.get("one_update", False)  # play no more of them
        self.follows_main = "steps_without_dropout" in given  # a resume of the first start
        self.shake: float = given.get("shake", 0.0)  # move each weight by up to this share of itself

    def folder_of(self, start: str) -> str:
        return os.path.join(os.path.dirname(self.folder), start)
