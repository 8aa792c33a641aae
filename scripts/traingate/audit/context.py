"""What the rules judge: the trainer's first start, the further ones, and what was declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from traingate.audit.findings import Choice, NotJudged, name_of
from traingate.audit.fingerprints import Fingerprint, Table
from traingate.audit.folders import MAIN, REFERENCE
from traingate.audit.gradients import Gradients, gradients_of
from traingate.audit.layout import Layout
from traingate.audit.noise import FLOOR
from traingate.audit.run import Run, Step
from traingate.audit.starts import Start, Starter, Stopped, no_starts

_DEALT = {
    "own": "on its own rows",
    "whole": "on all rows",
    "across": "by micro-batch",
    "apart": "on each micro-batch as it was",
}


@dataclass
class Audit:
    main: Run
    starter: Starter = no_starts
    allowed: list[str] = field(default_factory=list)  # each a choice, or CHOICE:GLOB
    options: dict[str, Any] = field(default_factory=dict)  # of the first start's probe
    stored: list[str] = field(default_factory=list)  # the starts that were made, if it is judged afterwards
    _started: dict[str, Run | NotJudged] = field(default_factory=dict)

    def start(self, start: Start) -> Run:
        """Made once, whichever rule asks first."""
        if start.name not in self._started:
            try:
                self._started[start.name] = self.starter(start)
            except NotJudged as failure:
                self._started[start.name] = failure
        if isinstance(found := self._started[start.name], NotJudged):
            raise found
        return found

    def allows(self, choice: Choice | None, key: str | None = None) -> bool:
        declared = (entry.partition(":") for entry in self.allowed)
        return any(
            name == choice and (not glob or (key is not None and fnmatchcase(name_of(key), glob)))
            for name, _, glob in declared
        )

    @property
    def ranks(self) -> int:
        return len(self.main.ranks)

    @property
    def steps(self) -> list[Step]:
        return self.main.sound_steps

    @cached_property
    def floor(self) -> float:
        """A compiled model hides its precision, which the plain reference shows."""
        precisions = ["bfloat16"] * self.allows("rounded") + [self.main.precision]
        return max(FLOOR[one] for one in precisions + ([self.alone.precision] if self.alone else []))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.main, self.alone)

    @property
    def keys(self) -> set[str]:
        return self.layout.keys

    def only_judged(self, table: Mapping[str, Fingerprint]) -> Table:
        return {key: one for key, one in table.items() if key in self.keys}

    @cached_property
    def gradients(self) -> dict[int, Gradients]:
        return gradients_of(self.main, self.keys, self.floor)

    @cached_property
    def recording(self) -> Start:
        """The start whose rows are played again: the first, unless they came in a way that it missed."""
        first = self.main.steps[0].ranks[0].record
        if first.get("recorded") and (first["operands"] or self.main.uses_loader):
            return Start(MAIN, "the first run", MAIN)
        return Start("recorded", "the run that records rows", MAIN, {"operands": True})

    def recorded(self, recording: Start) -> Run:
        return self.main if recording.name == MAIN else self.start(recording)

    @property
    def dealings(self) -> list[str]:
        """The ways of giving the ranks' rows to one process, in the order in which to try them."""
        first = self.main.steps[0].ranks[0]
        ways = ["whole", "apart", "across"]
        if len(first.micro_batches) <= 1 or self.ranks == 1:
            ways.remove("across")
        if first.record.get("batch_statistics") and first.record.get("recorded"):
            ways.insert(0, ways.pop(1))
        was_tried = not self.stored or any("own" in name for name in self.stored)
        if not self.main.uses_loader and Layout(self.main).is_pipeline and was_tried:
            ways.insert(1, "own")
        return ways

    def reference(self, recording: Start, dealing: str) -> tuple[Start, Run]:
        recorded = self.recorded(recording)
        is_first = recording is self.recording and dealing == self.dealings[0]
        name = (
            REFERENCE
            if is_first
            else dealing
            if recording is self.recording
            else f"{recording.name}-{dealing}"
        )
        layout = Layout(recorded)
        probe: dict[str, Any] = {"source": recording.name, "dealing": dealing, "teams": layout.teams}
        probe |= {"steps": None, "own_gradient": recorded.exchanges_in_step}
        # Layouts with other tensors are compared in starts of their own. This one shows what those need.
        probe |= {} if layout.is_aligned else {"one_update": True}
        what = "the run in the second layout" if self.options.get("versus") else "the one-process run"
        start = Start(name, what if is_first else f"{what} {_DEALT[dealing]}", REFERENCE, probe)
        run = self.start(start)
        if count := run.steps[0].ranks[0].record.get("accumulates"):
            start = Start(f"{name}-again", start.what, REFERENCE, probe | {"accumulates": count})
            run = self.start(start)
        return start, run

    @cached_property
    def alone(self) -> Run | None:
        """The first run in the second layout that made an update."""
        for dealing in self.dealings if self.steps else ():
            try:
                return self.reference(self.recording, dealing)[1]
            except NotJudged as failure:
                if not (isinstance(failure, Stopped) and failure.trained):
                    break
        return None
