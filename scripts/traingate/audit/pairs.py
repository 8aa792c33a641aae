"""A step of the ranks beside the same step of the second layout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median, mode

from traingate.audit.context import Audit
from traingate.audit.findings import worst_first
from traingate.audit.fingerprints import Table, errors, sizes
from traingate.audit.gradients import Gradients, gradients_of
from traingate.audit.noise import BLIND, PER_DRIFT, Noise
from traingate.audit.run import MicroBatch, Quantity, Run, Step


class PairOfTables(ABC):
    """One update's tensors in two runs."""

    @property
    @abstractmethod
    def update(self) -> int: ...

    @abstractmethod
    def tables(self, quantity: Quantity = "reduced") -> tuple[Table, Table]: ...

    @abstractmethod
    def tolerance(self, key: str) -> float: ...

    @cached_property
    def drift(self) -> dict[str, float]:
        """How far apart the weights were. Not at all, where they were copied."""
        ours, theirs = self.tables("before")
        return errors({key: ours[key] for key in theirs if key in ours}, theirs)

    @cached_property
    def errors(self) -> dict[str, float]:
        """Of each tensor's gradient."""
        return errors(*self.tables())

    @property
    def is_blind(self) -> bool:
        found = self.errors
        return sum(not self.sees(key, error) for key, error in found.items()) > len(found) / 2

    def sees(self, key: str, error: float) -> bool:
        """Whether agreeing means anything. A small error does, however large it might have been."""
        return self.tolerance(key) <= BLIND or error <= BLIND / 2 or error > self.tolerance(key)

    def used(self, ours: Table, theirs: Table) -> dict[str, float]:
        """Each tensor's error as a share of its tolerance."""
        return {key: error / self.tolerance(key) for key, error in errors(ours, theirs).items()}

    @property
    def wrong(self) -> list[str]:
        return worst_first({key: error / self.tolerance(key) for key, error in self.errors.items()})

    @cached_property
    def error(self) -> float:
        return median(self.errors.values())


@dataclass(eq=False)
class Pair(PairOfTables):
    index: int  # among the ranks' steps
    ours: Step
    parts: list[Step]  # of the second layout; only the last one stepped
    keys: set[str]
    teams: list[list[int]]
    gradients: Gradients | None  # of `ours`
    noise: Noise
    unfair: str = ""  # why the two gradients may differ
    step_noise: dict[str, float] = field(default_factory=dict)  # as distances

    @property
    def theirs(self) -> Step:
        return self.parts[-1]

    @property
    def update(self) -> int:
        return self.ours.update

    def tables(self, quantity: Quantity = "reduced") -> tuple[Table, Table]:
        ours, theirs = self.ours.whole(quantity), self.theirs.whole(quantity)
        if quantity == "before" and "before" not in self.theirs.ranks[0].record and self.is_of_format_1:
            theirs = ours
        return {k: v for k, v in ours.items() if k in self.keys}, {
            k: v for k, v in theirs.items() if k in self.keys
        }

    @property
    def is_of_format_1(self) -> bool:
        """Its reference always had the ranks' weights, and did not record them."""
        return "plays" not in self.theirs.ranks[0].record

    def tolerance(self, key: str) -> float:
        return max(self.noise.tolerance(key), self._cancellation.get(key, 0.0), self._for_drift)

    @cached_property
    def _for_drift(self) -> float:
        return PER_DRIFT * median(self.drift.values()) if self.drift and self.index else 0.0

    @cached_property
    def _cancellation(self) -> dict[str, float]:
        """Where the micro-batches' gradients nearly cancel, their own rounding is large beside the sum."""
        if not (made := self.gradients):
            return {}
        ours, theirs = map(sizes, self.tables())
        share = self.noise.floor * abs(made.factor) / math.sqrt(sum(map(len, made.micro_batches)))
        return {k: share * made.scale.get(k, 0.0) / max(ours[k], theirs.get(k, 0.0)) for k in ours}

    @property
    def our_loss_is_a_mean(self) -> bool:
        losses = [one for rank in self.ours.ranks for one in rank.micro_batches if one.loss is not None]
        return bool(losses) and all(one.weight for one in losses)

    @property
    def their_micro_batches(self) -> list[MicroBatch]:
        return [one for part in self.parts for one in part.ranks[0].micro_batches]

    @cached_property
    def same_inputs(self) -> bool | None:
        """Of each micro-batch's first call, as later ones may get a model's results. None if unseen."""
        ours = [one for rank in self.ours.ranks for one in rank.micro_batches]
        rows = [{row for one in side for row in one.first_rows} for side in (ours, self.their_micro_batches)]
        return rows[0] == rows[1] if any(rows) else None

    @cached_property
    def as_many_rows(self) -> bool:
        """Padding changes a row's hash, so then the rows can only be counted."""
        theirs = self.theirs.ranks[0].micro_batches
        if self.same_inputs or not (theirs and theirs[0].calls):
            return bool(self.same_inputs)
        ours = [one for team in self.teams for one in self.ours.ranks[team[0]].micro_batches if one.calls]
        given = theirs[0].calls[0]
        return any(
            sum(one.calls[0].count for one in some) == given.count
            or sum(one.calls[0].numbers for one in some) == given.numbers
            for some in (ours, [one for one in ours if one.site == theirs[0].site])
        )

    @cached_property
    def losses(self) -> tuple[float, float] | None:
        theirs = [part.loss for part in self.parts]
        if not self.ours.loss or not all(theirs):
            return None
        return self.ours.loss, sum(filter(None, theirs)) / len(theirs)

    @cached_property
    def same_loss(self) -> bool:
        """If the ranks' gradients are summed, so are their losses."""
        if not self.losses:
            return False
        ratio = self.losses[0] / self.losses[1]
        return any(abs(ratio * factor - 1) <= self.noise.floor / 4 for factor in (1, len(self.teams)))

    @cached_property
    def outputs_off(self) -> dict[int, float]:
        """By rank: how far the model's results are from those for the same rows in the second layout."""
        theirs = _outputs([part.ranks[0].micro_batches for part in self.parts])
        found = {}
        for rank, step in enumerate(self.ours.ranks):
            ours = _outputs([step.micro_batches])
            if shared := [key for key in ours if theirs.get(key)]:
                found[rank] = max(abs(ours[key] / theirs[key] - 1) for key in shared)
        return found

    @cached_property
    def same_epoch(self) -> bool:
        """The reference's epochs may be longer, and a trainer may change its loss from epoch to epoch."""
        ours, theirs = ({batch["epoch"] for batch in s.ranks[0].batches} for s in (self.ours, self.theirs))
        return ours == theirs


def _outputs(groups: list[list[MicroBatch]]) -> dict[tuple[str, int, str], float]:
    calls = [call for group in groups for one in group for call in one.calls]
    return {
        (call.model, call.width, row): norm
        for call in reversed(calls)
        for row, norm in zip(call.rows, call.outputs, strict=False)
    }


def played(reference: Run) -> dict[int, list[Step]]:
    """By the index of the ranks' step: the parts in which the reference made it, if it came to the last."""
    found: dict[int, list[Step]] = {}
    for index, step in enumerate(reference.steps):
        record = step.ranks[0].record
        if "plays" in record or "share" in record:
            found.setdefault(record.get("plays", index), []).append(step)
    return {index: parts for index, parts in found.items() if not parts[-1].ranks[0].record.get("held")}


def pairs_of(audit: Audit, recorded: Run, reference: Run) -> Iterator[Pair]:
    layout = audit.layout
    sound = {*recorded.sound_steps, *reference.sound_steps}
    made = audit.gradients if recorded is audit.main else gradients_of(recorded, layout.keys, audit.floor)
    for index, parts in played(reference).items():
        ours, theirs = recorded.steps[index], parts[-1]
        if ours.optimizer != theirs.optimizer:
            return
        if not {ours, theirs} <= sound:
            continue
        keys = (layout.keys & reference.tensors.keys()) - recorded.averages
        pair = Pair(index, ours, parts, keys, layout.teams, made.get(index), Noise(audit.floor))
        if not pair.same_epoch:  # A later epoch may train other tensors.
            pair.keys = keys - (ours.whole("reduced").keys() ^ theirs.whole("reduced").keys())
        pair.unfair = _why_unfair(pair, reference)
        if any(pair.tables()):
            yield pair


def _why_unfair(pair: Pair, reference: Run) -> str:
    steps = [*pair.ours.ranks, *pair.theirs.ranks]
    if unfit := next(filter(None, (step.record["unfit"] for step in steps)), ""):
        return f"its rows cannot be played again, since {unfit}"
    own = [step for step in reference.steps if step.optimizer == pair.theirs.optimizer]
    if len(pair.theirs.ranks[0].micro_batches) != mode(len(step.ranks[0].micro_batches) for step in own):
        return "an epoch of the second layout ended within it"
    return ""
