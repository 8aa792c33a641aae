"""What the probe tells of the ranks that a command brought up. See the probe's own_ranks.py for its side."""

from __future__ import annotations

import json
import os
import time

from traingate.launch import unprobed
from traingate.launch.failure import Failure
from traingate.records.starts import probe_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from traingate.launch.shapes import OwnRanks
    from traingate.records.job import Stage

_SIGNS = ("RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_STEP_ID")
_SECONDS_TO_END = 10  # for a launcher whose ranks the probe has ended


def variable_for(own_ranks: OwnRanks, env: Mapping[str, str]) -> dict[str, str]:
    given = {name: env[name] for name in _SIGNS if name in env}
    return {"TRAINGATE_OWN_RANKS": json.dumps({**own_ranks, "given": given})}


class CameUp:
    """Of a stage without the probe it knows nothing, and objects to nothing."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._options = probe_options(stage) or {}
        self.folder: str | None = self._options.get("folder")
        self._unprobed = unprobed.Unprobed(self._options)
        self._finished_at: float | None = None

    def has(self, name: str) -> bool:
        return name in self._names()

    def launches(self) -> bool:
        """Whether a copy of the command has started ranks of its own."""
        return self.has("launches")

    def is_finished(self) -> bool:
        """Whether the probe has ended every rank, and nothing that the command does later would be kept."""
        is_for_the_probe = self._stage.get("private") or "like" in self._stage
        return bool(is_for_the_probe) and self.has("finished")

    def ranks(self) -> int:
        """As planned, unless any number will do."""
        is_open = self._options.get("any_ranks") and self._stage["launcher"].get("kind") == "itself"
        return (is_open and sum(name.endswith(".jsonl") for name in self._names())) or self._stage["ranks"]

    def refusal(self) -> Failure | None:
        if reason := self._note(unprobed.NOTE):
            return Failure("crashed", reason)
        if not (world := self._note("too_many")):
            return None
        wanted = self._stage["ranks"]
        reason = f"the command starts {world} ranks by itself, and they cannot be cut down to {wanted}"
        return Failure("crashed", f"{reason}; a command that starts only {wanted} is needed")

    def explained(self, failure: Failure) -> Failure:
        """A launcher's log ends with words of its own, far below the error of its rank."""
        raised = self._stage["launcher"].get("kind") == "itself" and self._note("raised")
        if raised and failure.status == "crashed":
            failure.reason += f", after {raised}"
        return self.refusal() or failure

    def objection(self) -> Failure | None:
        """Why the command must end now."""
        self._unprobed.look()
        if self.is_finished():
            self._finished_at = self._finished_at or time.monotonic()
            if time.monotonic() - self._finished_at > _SECONDS_TO_END:
                return Failure("crashed", "it went on after its ranks had ended")
        return Failure("crashed", "it starts its own ranks") if self.launches() else self.refusal()

    def _names(self) -> list[str]:
        """NFS can hide a new file for a minute from whoever has asked for it by name."""
        return os.listdir(self.folder) if self.folder and os.path.isdir(self.folder) else []

    def _note(self, name: str) -> str | None:
        if not self.has(name):
            return None
        with open(f"{self.folder}/{name}", encoding="utf-8") as file:
            return file.read()
