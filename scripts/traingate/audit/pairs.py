"""A step of the recorded run beside the same step of the reference."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import mode

from traingate.audit.balance import Balance, balances
from traingate.audit.fingerprints import Table, errors, sizes
from traingate.audit.noise import Noise
from traingate.audit.run import Run, Step


@dataclass
class Pair:
    index: int
    ours: Step
    theirs: Step  # the reference's
    keys: set[str]
    noise: Noise
    teams: list[list[int]]
    balance: Balance | None  # of `ours`

    def tables(self, after_clipping: bool = False) -> tuple[Table, Table]:
        steps = self.ours, self.theirs
        ours, theirs = (step.whole("applied" if after_clipping else "reduced") for step in steps)
        return {k: v for k, v in ours.items() if k in self.keys}, {
            k: v for k, v in theirs.items() if k in self.keys
        }

    def used(self, ours: Table, theirs: Table) -> dict[str, float]:
        """Each tensor's error as a share of its tolerance."""
        return {
            key: error / max(self.noise.tolerance(self.index, key), self._cancellation.get(key, 0.0))
            for key, error in errors(ours, theirs).items()
        }

    @cached_property
    def _cancellation(self) -> dict[str, float]:
        """Where the micro-batches' gradients nearly cancel, their own rounding is large beside the sum."""
        if not (balance := self.balance):
            return {}
        ours, theirs = map(sizes, self.tables())
        share = self.noise.floor * abs(balance.factor) / math.sqrt(sum(map(len, balance.passes)))
        return {k: share * balance.scale.get(k, 0.0) / max(ours[k], theirs.get(k, 0.0)) for k in ours}

    @cached_property
    def same_inputs(self) -> bool:
        rows = {row for own in self.ours.rows for row in own}
        return bool(rows) and rows == set(self.theirs.rows[0])

    @cached_property
    def as_many_rows(self) -> bool:
        """Padding changes a row's hash, so then the rows can only be counted."""
        theirs = self.theirs.ranks[0].passes
        if self.same_inputs or not (theirs and theirs[0].calls):
            return self.same_inputs
        passes = [one for team in self.teams for one in self.ours.ranks[team[0]].passes if one.calls]
        given = theirs[0].calls[0]
        return any(
            sum(one.calls[0].count for one in some) == given.count
            or sum(one.calls[0].numbers for one in some) == given.numbers
            for some in (passes, [one for one in passes if one.site == theirs[0].site])
        )

    @cached_property
    def same_loss(self) -> bool:
        ours, theirs = self.ours.loss, self.theirs.loss
        if not ours or not theirs:
            return False
        sums = (1, len(self.teams))  # if the ranks' gradients are summed, so are their losses
        return any(abs(ours * factor / theirs - 1) <= self.noise.loss_tolerance for factor in sums)

    @cached_property
    def same_epoch(self) -> bool:
        """The reference's epochs are longer, and a trainer may change its loss from epoch to epoch."""
        ours, theirs = ({batch["epoch"] for batch in s.ranks[0].batches} for s in (self.ours, self.theirs))
        return ours == theirs

    @cached_property
    def excuse(self) -> str:
        """What is known to make these two differ rightly."""
        steps = [*self.ours.ranks, *self.theirs.ranks]
        if unfit := next((step.record["unfit"] for step in steps if step.record["unfit"]), ""):
            return f"its batches cannot be replayed, since {unfit}"
        if live := [name for name, frozen in steps[0].record["normalisers"].items() if not frozen]:
            return f"{live[0]} normalises by the batch, so it rightly depends on the split"
        if any(one.random for step in steps for one in step.passes):
            return "randomness is left in the model with dropout off"
        return ""


def pairs_of(
    recorded: Run, reference: Run, noise: Noise, judged: set[str], teams: list[list[int]]
) -> Iterator[Pair]:
    sound = {*recorded.sound_steps, *reference.sound_steps}
    sums = balances(recorded, judged, noise.floor)
    for index, (ours, theirs) in enumerate(zip(recorded.steps, reference.steps, strict=False)):
        if ours.optimizer != theirs.optimizer:
            return
        # Where the reference's own epoch ends, its last group of micro-batches may be short.
        usual = mode(len(s.ranks[0].passes) for s in reference.steps if s.optimizer == theirs.optimizer)
        balance = sums.get(index)
        if {ours, theirs} <= sound and len(theirs.ranks[0].passes) == usual:
            keys = judged & ours.whole("reduced").keys() & theirs.whole("reduced").keys()
            pair = Pair(index, ours, theirs, keys, noise, teams, balance)
            if pair.same_epoch:
                either = ours.whole("reduced").keys() | theirs.whole("reduced").keys()
                pair.keys = judged & either & reference.tensors.keys()
            if keys and not (balance and balance.dropped):
                yield pair
