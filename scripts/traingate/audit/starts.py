"""The starts of an audit. Rules ask for them: the conductor makes them, and the check finds them made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from traingate.audit.findings import NotJudged
from traingate.audit.folders import REFERENCE, probe_folder
from traingate.audit.journal import note, read_run, why_it_ended
from traingate.audit.run import Run
from traingate.errors import UserError


@dataclass
class Start:
    name: str
    what: str  # in words, such as "the one-process run"
    like: str = REFERENCE  # the planned stage whose command and ranks it has
    probe: dict[str, Any] = field(default_factory=dict)  # see the probe's options.py
    words: list[str] = field(default_factory=list)  # after the command
    after: str | None = None  # the start whose files it sees
    rotate: int = 0  # by how many devices its ranks move on


Starter = Callable[[Start], Run]


class Stopped(NotJudged):
    """A start that gave no whole update."""

    def __init__(self, reason: str, *, trained: bool) -> None:
        super().__init__(reason, "Mend that, or give the trainer in another layout with --versus COMMAND.")
        self.trained = trained  # whether it came as far as to get rows


def no_starts(start: Start) -> Run:
    raise NotJudged("the suite asks for no second run", "Add `reference: true` to `run.probe`.")


def stored_starts(case_folder: Path) -> Starter:
    def read(start: Start) -> Run:
        folder = probe_folder(case_folder, start.name)
        if not folder.exists():
            raise NotJudged(f"{start.what} was not made", "Run the audit again.")
        raised = note(folder, "raised")
        why = f"it raised {raised}" if raised else note(folder, "stopped")
        try:
            run = read_run(folder)
            if all(rank.ending for rank in run.ranks):
                run.cut_short = why or ("" if run.is_done else why_it_ended(run.ranks))
                return run
            why = why or why_it_ended(run.ranks)
        except UserError as error:
            why = str(error) if note(folder, "problem") else why or str(error)
        reason = f"{start.what} stopped: {why} (see logs/{start.name}.rank0.log)"
        raise Stopped(reason, trained=(folder / "fed").exists())

    return read
