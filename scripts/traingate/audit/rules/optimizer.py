"""Given the same gradient, the ranks step their schedule and move their weights as one process does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, Ruling, listed, percent, spans, times, worst_first
from traingate.audit.fingerprints import distance, ratio, size
from traingate.audit.noise import BLIND, moves, own_errors, step_tolerance
from traingate.audit.pairs import Pair, played
from traingate.audit.replay import Replay, add_twin

TITLE = "The weights move as in one process"
# The share of a step by which it may always be off: on the very same gradient, and on one that agrees.
_ON_THE_SAME, _ON_ITS_OWN = 0.02, 0.1
_MANY = 64  # elements


@dataclass
class Move:
    """Of one tensor in one step, as distances."""

    off: float
    tolerance: float
    length: float
    factor: float


def judge(audit: Audit, replay: Replay) -> Ruling:
    steps = list(_steps(audit, replay))
    if any(_wrong(own) and not pair.theirs.whole("given") for pair, own in steps) and not replay.findings:
        add_twin(audit, replay, 1)
        steps = list(_steps(audit, replay))
    ruling = Ruling(
        [*_schedule(audit, replay), *(f for pair, own in steps for f in _finding(audit, pair, own))]
    )
    compared = {
        key
        for pair, own in steps
        for key in own
        if pair.ours.rates.get(key, 1) and any(move.length for move in own.values())
    }
    if lacking := [k for k in audit.main.trainable if k not in compared and not audit.allows("frozen", k)]:
        why = "its rate was 0, or nothing moved" if steps else "the two optimizers got other gradients"
        reason = f"the step of {listed(lacking)} is not compared: {why}"
        ruling.unjudged = NotJudged(reason, "Ask for more --steps, or shorten the warm-up.", lacking)
    if made := [move for _, own in steps for move in own.values() if move.length]:
        shares = [move.tolerance / move.length for move in made]
        updates = spans("update", {pair.update for pair, _ in steps})
        ruling.compared = (
            f"on the same gradient and settings, {len(compared)} tensors move in {updates} as they do "
            f"in the second run, to within {percent(median(shares))} of a step"
        )
        if median(shares) > 1:
            ruling.left_out.append("a wrong step of only a few tensors: the weights' rounding is larger")
            if median(move.off / move.length for move in made) > BLIND:
                reason = "the steps differ from those of one process, by less than the weights' rounding"
                ruling.unjudged = NotJudged(reason, "Audit with a higher rate, or with weights in float32.")
    if len(_factors(replay.pairs)) > 1:
        ruling.left_out.append(
            "the course of the learning rate: one process has another, as for another batch"
        )
    ruling.warnings += _other_settings(audit, replay)
    return ruling


def _steps(audit: Audit, replay: Replay) -> Iterator[tuple[Pair, dict[str, Move]]]:
    """The two optimizers' states agree only as long as all that they were given did."""
    pairs, theirs = {pair.index: pair for pair in replay.pairs}, played(replay.reference)
    worst: dict[str, float] = {}
    for index, step in enumerate(replay.recorded.steps[: max(theirs) + 1]):
        if step.skipped:
            continue
        if (pair := pairs.get(index)) is None or pair.ours.ranks[0].counted != pair.theirs.ranks[0].counted:
            return
        sides = (replay.recorded, step), (replay.reference, pair.theirs)
        if any(last is run.steps[-1] and not run.is_done for run, last in sides):
            return  # A trainer may end with averaged or best weights in its model.
        ours, given = pair.tables("applied")
        if same := pair.theirs.whole("given"):
            given = {key: one for key, one in same.items() if key in pair.keys}
        if pair.is_blind or worst_first(pair.used(ours, given), 3):
            return
        for key, error in own_errors(ours, given, ours.keys() | given.keys()).items():
            for name in (key, audit.main.tensors[key].master_of):
                worst[name] = max(error, worst.get(name, 0.0))
        later = replay.recorded.steps[index + 1 : index + 2]
        if not (later and later[0].ranks[0].tables["weights"] is step.ranks[0].tables["weights"]):
            yield pair, _moves(audit, pair, worst, _ON_THE_SAME if same else _ON_ITS_OWN)


def _moves(audit: Audit, pair: Pair, errors: dict[str, float], least: float) -> dict[str, Move]:
    before, after = pair.tables("before"), pair.tables("weights")
    ours, theirs = (moves(*side) for side in zip(before, after, strict=True))
    typical, found = median(errors.values()), {}
    for key in (key for key in ours if key in theirs):
        length, dtype = size(theirs[key]), audit.main.tensors[key].dtype
        tolerance = step_tolerance(least, errors.get(key, typical), length, size(before[0][key]), dtype)
        off, factor = distance(ours[key], theirs[key]), ratio(ours[key], theirs[key])
        # Rounding the weights can hide a short step's length, but does not make it a plain multiple.
        is_multiple = abs(factor) > 0.1 and distance(ours[key], factor * theirs[key]) < off / 10
        if is_multiple and math.prod(audit.main.tensors[key].shape) >= _MANY:
            tolerance = min(tolerance, step_tolerance(_ON_ITS_OWN, 0, length, size(before[0][key]), ""))
        found[key] = Move(off, max(tolerance, pair.step_noise.get(key, 0.0)), length, factor)
    return found


def _wrong(own: dict[str, Move]) -> list[str]:
    return worst_first({key: move.off / move.tolerance for key, move in own.items()})


def _finding(audit: Audit, pair: Pair, own: dict[str, Move]) -> Iterator[Finding]:
    if not (keys := _wrong(own)):
        return
    move = own[keys[0]]
    if not move.length:
        how = "moved, and in one process stayed"
    elif abs(abs(move.factor - 1) * move.length / move.off - 1) < 0.1:
        how = f"moved {times(move.factor)} as far as in one process"
    else:
        how = f"made a step that is {percent(move.off / move.length)} off that of one process"
    message = f"{listed(keys)} {how}, on the same gradient"
    advice = "Look at how the optimizer is sharded, and at code that changes weights after its step."
    if audit.main.exchanges_in_step:
        message = f"{listed(keys)} {how} on the mean of the ranks' gradients, which differ until the step"
        advice = "Look at the exchange inside the optimizer's step: it must average over all ranks."
    yield Finding(pair.update, "update", message, advice, keys, "local_steps")


def _schedule(audit: Audit, replay: Replay) -> Iterator[Finding]:
    """A schedule may rightly follow the epoch's length or the batch's size, so only its count is judged."""
    hurried = False
    for count, pair in enumerate(replay.pairs if audit.ranks > 1 else (), 1):
        ours, theirs = (step.ranks[0].record.get("scheduled", 0) for step in (pair.ours, pair.theirs))
        hurried |= bool(theirs) and ours == theirs * audit.ranks
        if hurried and len(_factors(replay.pairs[:count])) > 1:
            message = f"the schedule is stepped {audit.ranks} times in each update, and once in one process"
            yield Finding(pair.update, "update", message, "Step it once.", [], "schedule")
            return
    pairs = replay.pairs if all(len(pair.parts) == 1 for pair in replay.pairs) else []
    for count, pair in enumerate(pairs if _varies(pairs) and replay.has_the_same_batch else (), 1):
        if _varies(pairs[:count]):
            message = "with the same batch, the learning rate takes another course than in one process"
            advice = "Look for the number of ranks in the schedule's count of steps, or in its length."
            yield Finding(pair.update, "update", message, advice, [], "schedule")
            return


def _varies(pairs: list[Pair]) -> bool:
    factors = _factors(pairs)
    return bool(factors) and max(factors) > min(factors) * (1 + _ON_ITS_OWN)


def _factors(pairs: list[Pair]) -> set[float]:
    rates = [(rate, pair.theirs.rates.get(key)) for pair in pairs for key, rate in pair.ours.rates.items()]
    return {round(rate / other, 4) for rate, other in rates if other}


def _other_settings(audit: Audit, replay: Replay) -> Iterator[str]:
    factors = _factors(replay.pairs)
    if len(factors) == 1 and factors != {1} and not audit.allows("schedule"):
        yield f"the learning rate is {times(factors.pop())} that of one process"
    ours, theirs = (step.ranks[0].settings for step in (replay.pairs[0].ours, replay.pairs[0].theirs))
    for name in sorted(
        {n for key, own in ours.items() for n in own if theirs.get(key, own).get(n) != own[n]}
    ):
        if name not in ("lr", "initial_lr", "max_lr", "min_lr"):
            yield f"the optimizer's {name} is not that of one process"
