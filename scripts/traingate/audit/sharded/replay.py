"""The starts that set a sharded run against the second layout, with the same weights and rows.

Both layouts make three updates of their own: two with the loss turned down, and one with it turned up. If
their initial weights depend on the layout, both get weights that are drawn anew.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, listed, spans
from traingate.audit.fingerprints import errors
from traingate.audit.folders import MAIN, REFERENCE
from traingate.audit.noise import UNIT
from traingate.audit.pairs import played
from traingate.audit.replay import Replay
from traingate.audit.run import Run, Step
from traingate.audit.sharded.matching import Matching
from traingate.audit.sharded.pairs import SampledPair, sampled_pairs
from traingate.audit.sharded.recipes import Cuts, ShardPlacement
from traingate.audit.sharded.samples import SampledRun, kind_of, sampled_run
from traingate.audit.starts import Start, Stopped

# Powers of two, which change no rounding. float16 has little room.
_LOUDNESS, _IN_FLOAT16 = [2.0**-16, 2.0**10], [2.0**-8, 2.0**4]
_STEPS = 4  # at least, so that three are recorded
_SAME_MODEL = "Give --versus the same model in another layout."
_SAME_WEIGHTS = "Let both layouts load one checkpoint, or draw whole tensors from one seed."


class OtherCopies(Exception):
    """Copies of one tensor begin with different weights."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


@dataclass(kw_only=True)
class SampledReplay(Replay):
    pairs: list[SampledPair]  # type: ignore[assignment]
    match: Matching
    cuts: Cuts

    @property
    def quiet(self) -> list[SampledPair]:
        return [pair for pair in self.pairs if pair.loudness < 1 and not self.why_not(pair)]

    @property
    def first_wrong(self) -> SampledPair | None:
        return next((pair for pair in self.quiet if pair.wrong), None)

    def why_not(self, pair: Any) -> str:
        return pair.unfair or (
            "rounding alone changes the gradient by more than half" if pair.is_blind else ""
        )


@dataclass
class Layouts:
    audit: Audit
    placement: ShardPlacement | None = None  # if the initial weights differ
    _samples: dict[int, SampledRun] = field(default_factory=dict)

    def __post_init__(self) -> None:
        audit = self.audit
        self.alone = audit.alone or audit.reference(audit.recording, audit.dealings[0])[1]
        self.natural = self._match(audit.recorded(audit.recording), self.alone)
        self.natural.require_names()
        if self.natural.unlike:
            self.placement = ShardPlacement(self.natural.ours, self.natural.theirs, self.natural.unlike)
            self._check_placement(self.placement)

    def _check_placement(self, placement: ShardPlacement) -> None:
        surplus = [one for one in placement.unplaced if len(one.surplus_on) > 1]
        # Only if others are divided among the ranks: a model may also grow with their number.
        if surplus and len(surplus) == len(placement.unplaced) and self.audit.layout.split:
            names, ranks = [one.name for one in surplus], surplus[0].surplus_on
            message = f"the copies of {listed(names)} on {spans('rank', ranks)} begin with different weights"
            advice = "Draw what is not sharded from one seed on all ranks, or broadcast it."
            raise OtherCopies(Finding(1, "init", message, advice, names, ranks=ranks))
        if placement.unplaced or not placement.wholes:
            names = [one.name for one in placement.unplaced] or self.natural.unlike
            raise NotJudged(f"the two layouts do not hold the same {listed(names)}", _SAME_MODEL)

    def _match(self, ours: Run, theirs: Run) -> Matching:
        for run in (ours, theirs):
            if id(run) not in self._samples:
                self._samples[id(run)] = sampled_run([rank.records for rank in run.ranks])
        return Matching(self._samples[id(ours)], self._samples[id(theirs)])

    def natural_pair(self, like: SampledReplay) -> SampledPair | None:
        """The first update as the trainer makes it. Weights that are drawn anew need two more starts."""
        audit = self.audit
        if self.placement:
            return next(iter(self.replay(like.dealing, like.cuts, natural=True).pairs), None)
        recorded = audit.recorded(audit.recording)
        if like.dealing != audit.dealings[0]:
            return None
        return next(sampled_pairs(audit, recorded, self.alone, self.natural), None)

    def guesses(self) -> list[Cuts]:
        return self.placement.guesses() if self.placement else [{}]

    def replay(self, dealing: str, cuts: Cuts, *, natural: bool = False) -> SampledReplay:
        audit, guess = self.audit, self.guesses().index(cuts)
        levels = _IN_FLOAT16 if "float16" in (audit.main.precision, self.alone.precision) else _LOUDNESS
        shared = {"loudness": [1.0, 1.0] if natural else levels, "dropout": False}
        ours: dict[str, Any] = shared | {"role": "sampled main", "steps": max(_STEPS, audit.main.updates)}
        theirs: dict[str, Any] = shared | {"role": "sampled reference", "steps": None, "dealing": dealing}
        name = "redrawn" if natural else "sampled"
        own_name = name
        if self.placement:
            ours["recipes"], theirs["recipes"] = self.placement.recipes(cuts)
            is_shared = ours["recipes"] == self.placement.recipes(self.guesses()[0])[0]
            own_name += "" if is_shared else str(guess + 1)
        recorded = audit.start(
            Start(own_name, "the run that samples its gradients", MAIN, ours | audit.recording.probe)
        )
        theirs |= {"source": own_name, "teams": audit.layout.teams}
        theirs |= {"accumulates": len(self.alone.steps[0].ranks[0].micro_batches)}
        if dealing == "apart":
            theirs["micro_batches"] = _micro_batches(
                recorded.steps[0], self.alone.steps[0], audit.layout.teams
            )
        what = f"the second layout on {_ROWS[dealing]}" + f", guess {guess + 1} at its shards" * bool(guess)
        start = Start(f"{name}-{dealing}{guess + 1 if guess else ''}", what, REFERENCE, theirs)
        reference = audit.start(start)
        match = self._match(recorded, reference)
        if match.unlike:
            reason = f"the two layouts begin with other weights in {listed(match.unlike)}"
            raise NotJudged(reason + ", even when they are drawn anew" * bool(self.placement), _SAME_WEIGHTS)
        pairs = list(sampled_pairs(audit, recorded, reference, match))
        if not pairs or pairs[0].unfair:
            why = pairs[0].unfair if pairs else reference.cut_short or "its steps are not those of the ranks"
            raise Stopped(f"{what} cannot be set against the ranks: {why}", trained=True)
        return SampledReplay(dealing, start, recorded, reference, pairs=pairs, match=match, cuts=cuts)

    def attempts(self, failures: list[NotJudged]) -> Iterator[SampledReplay]:
        """For each way of dealing the rows. The first that starts also settles how fused matrices are cut."""
        guesses = self.guesses()
        for dealing in self.audit.dealings:
            tried: list[SampledReplay] = []
            try:
                for cuts in guesses:
                    tried.append(self.replay(dealing, cuts))
                    if self.is_placed_rightly(tried[-1]):
                        break
            except Stopped as failure:
                failures.append(failure)
            if tried:
                best = min(tried, key=lambda one: (not self.is_placed_rightly(one), one.pairs[0].error))
                guesses = [best.cuts]
                yield best

    def is_placed_rightly(self, replay: SampledReplay) -> bool:
        """A wrong guess is a wrong forward pass. In half precision, distant tensors may not show it."""
        if not self.placement or self.placement.by_name:
            return True
        first = replay.pairs[0]
        if self.audit.floor < 1e-3 or not first.wrong:
            return not first.wrong or first.agrees_somewhere
        drawn = {kind_of(whole.coarse.parameter.name) for whole in self.placement.wholes}
        return drawn <= {kind_of(name) for name in first.proportional}

    def add_twin(self, replay: SampledReplay, sign: int) -> None:
        """The second layout again, with its weights moved by one unit of rounding."""
        unit = max(UNIT[run.precision] for run in (replay.recorded, replay.reference))
        name, probe = f"{replay.start.name}-twin{'' if sign > 0 else '2'}", {"shake": sign * unit}
        twin = self.audit.start(
            replace(replay.start, name=name, what="the twin run", probe=replay.start.probe | probe)
        )
        match = self._match(twin, replay.reference)
        for pair in replay.pairs[: min(match.ours.turns, len(played(twin)))]:
            noise = errors(*match.sides("gradient", pair.turn).tables())
            for later in replay.pairs[pair.turn - 1 :]:
                later.noise.learn(noise)


_ROWS = {
    "own": "its own rows",
    "whole": "all rows",
    "across": "each micro-batch of all ranks",
    "apart": "each micro-batch as it was",
}


def _micro_batches(ours: Step, theirs: Step, teams: list[list[int]]) -> int:
    """How many the second layout must make to see every batch of the ranks; 0 if there is no loader."""
    fetched = sum(max(len(ours.ranks[rank].batches) for rank in team) for team in teams)
    own = theirs.ranks[0]
    return round(fetched * len(own.micro_batches) / len(own.batches)) if own.batches else 0
