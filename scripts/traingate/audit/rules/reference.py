"""The ranks' gradient is the one that a single process computes from the same rows and weights.

A difference is a finding only if something proves the replay fair: it is a plain factor, or other weights
for the micro-batches explain it, or the losses agree. Any other difference is not covered.
"""

import math
from collections.abc import Iterator
from statistics import median

from traingate.audit import reweighing, same_outputs
from traingate.audit.findings import Finding, gradient_of, listed, percent, the_others, times, worst_first
from traingate.audit.fingerprints import ZERO, Table, common_ratio, errors, ratio, scaled
from traingate.audit.pairs import Pair
from traingate.audit.subject import Subject

PASSED = "the gradients are those of one process on the same rows"
_BLIND = 0.5  # a tolerance above this would let a gradient pass that is half as large
_PLAIN = 0.2  # a difference above this is no flipped ReLU or routing choice


class NotFair(Exception):
    """Why a step cannot be compared."""


def reason_to_skip(subject: Subject) -> str | None:
    if subject.is_pipeline:
        return "a pipeline cannot be replayed in one process"
    if subject.split:
        return f"the probe cannot put together the shards of {listed(sorted(subject.split))}"
    return None if subject.pairs else subject.no_reference


def findings(subject: Subject) -> Iterator[Finding]:
    assert subject.recorded and subject.reference
    lost = [
        k for k in subject.recorded.tensors if any(k in t.tied for t in subject.reference.tensors.values())
    ]
    if lost:
        message = f"{listed(lost)} is tied to another tensor in one process, but not on {subject.ranks} ranks"
        yield Finding(1, "init", message, "Tie the weights again after wrapping or moving the model.", lost)
    unfair: dict[int, str] = {}
    for pair in subject.pairs:
        try:
            yield from _compare(subject, pair)
            subject.compared.append(pair)
        except NotFair as reason:
            unfair[pair.ours.update] = str(reason)
    if not subject.compared:
        subject.no_reference = next(iter(unfair.values()))
        return
    if missed := subject.main.updates - len({pair.ours.update for pair in subject.compared}):
        why = next(iter(unfair.values()), subject.cut_short or "they were skipped, or ended an epoch early")
        subject.gap = f"comparing {missed} of {subject.main.updates} updates with one process: {why}"
    if names := subject.pairs[0].ours.ranks[0].record["normalisers"]:
        why = "which rightly depends on the split; running statistics were used for the comparison"
        subject.not_covered.append(f"batch normalisation ({listed(names)}), {why}")


def _compare(subject: Subject, pair: Pair) -> Iterator[Finding]:
    ours, theirs = pair.tables()
    if median(pair.noise.tolerance(pair.index, key) for key in theirs) > _BLIND:
        raise NotFair(pair.excuse or "one unit of rounding changes this model's gradient too much")
    factor = common_ratio(ours, theirs)
    expected = _expected_factor(subject, pair, factor)
    used = pair.used(ours, scaled(theirs, expected))
    if not worst_first(used):
        subject.measured(pair.ours.update, used)
        yield from _clipping(pair) if expected == 1 else ()
        return
    rest = pair.used(ours, scaled(theirs, factor))
    if not worst_first(rest):
        found: Finding | None = _scale_finding(subject, pair, factor / expected)
    else:
        found = _some_tensors(pair, ours, scaled(theirs, factor), rest) or reweighing.finding(pair)
        found = found or _unexplained(subject, pair, used, errors(ours, scaled(theirs, expected)))
    if found:
        found.indirect = True
        subject.measured(pair.ours.update, {} if subject.allows(found.choice) else used)
        yield found


def _expected_factor(subject: Subject, pair: Pair, factor: float) -> float:
    """1, unless the loss is divided by a constant: then the reference's grows with its rows."""
    record, optimizer = pair.theirs.ranks[0].record, pair.ours.optimizer
    first = next(one for one in subject.pairs if one.ours.optimizer == optimizer)
    share = record["share"] or 1.0
    grows = pair.noise.grows.get(optimizer, abs(common_ratio(*first.tables()) / share - 1) < 0.02)
    if not grows or not math.isfinite(factor):
        subject.scale_known.add(optimizer)
        return 1.0
    plain = [1, subject.ranks, 1 / subject.ranks]
    if not any(abs(common_ratio(*first.tables()) / share / known - 1) < 0.02 for known in plain):
        subject.not_covered.append("the gradient's overall size: the loss is divided by no count of its rows")
        return factor
    subject.scale_known.add(optimizer)
    return share if pair is first else factor


def _scale_finding(subject: Subject, pair: Pair, factor: float) -> Finding:
    update, keys, balance = pair.ours.update, list(pair.tables()[0]), pair.balance
    message = f"the gradient is {times(factor)} that of one process on the same rows"
    exchanged = {round(one.balance.factor, 2) for one in subject.pairs if one.balance}
    if balance and len(exchanged) > 2 and max(exchanged) <= 1:
        return Finding(
            update, "clipping", message, "Look at the norm by which the gradient is clipped.", keys
        )
    if balance and abs(balance.factor / factor - 1) < 0.02:
        advice = (
            "After the all-reduce, divide by the number of ranks exactly once. DDP and FSDP do it themselves."
        )
        return Finding(update, "reduction", message, advice, keys, "summed")
    advice = "Look at what the loss is divided by. DDP and FSDP already average over the ranks."
    if (count := len(pair.ours.ranks[0].passes)) > 1:
        message += f", with {count} micro-batches accumulated"
    return Finding(update, "gradient", message, advice, keys, "summed")


def _some_tensors(pair: Pair, ours: Table, theirs: Table, used: dict[str, float]) -> Finding | None:
    """A few tensors are off by a plain factor."""
    keys = worst_first(used)
    factors = {key: ratio(ours.get(key, ZERO), theirs.get(key, ZERO)) for key in keys}
    mended = theirs | {key: theirs.get(key, ZERO) * factors[key] for key in keys}
    if worst_first(pair.used(ours, mended)) or abs(factors[keys[0]] - 1) < 0.05:
        return None
    if not pair.same_loss and (pair.excuse or not pair.same_epoch or not pair.as_many_rows):
        return None
    message = f"{gradient_of(keys, len(used))} {times(factors[keys[0]])} that of one process"
    advice = "Look at what these tensors alone pass through: a hook, a collective, a term of the loss."
    return Finding(pair.ours.update, "gradient", message + the_others(keys, len(used), "agree"), advice, keys)


def _unexplained(
    subject: Subject, pair: Pair, used: dict[str, float], errors: dict[str, float]
) -> Finding | None:
    if pair.excuse:
        raise NotFair(pair.excuse)
    if not _is_proven_fair(pair):
        if found := same_outputs.finding(subject, pair):
            return found
        if not pair.as_many_rows:
            raise NotFair("the replay did not bring all of an update's rows to the model")
        if not pair.same_epoch:
            raise NotFair("the loss changes with the epoch")
        if not pair.same_inputs:
            raise NotFair(
                "the model's inputs depend on the batch, through padding or randomness, and so does the loss"
            )
        raise NotFair(
            "the loss is no sum over rows: it sets them against one another, or uses what was not replayed"
        )
    # Rounding can tip a ReLU or a choice of expert, in one update, and the twin need not meet the same.
    keys = worst_first(used)
    later = [
        one for one in subject.pairs if one.index > pair.index and one.ours.optimizer == pair.ours.optimizer
    ]
    lasts = len(later) > 1 and all(_is_proven_fair(one) and _differs(one) for one in later[:2])
    if not lasts and not (pair.same_inputs and errors[keys[0]] > _PLAIN):
        return None
    if pair.balance:  # Backward spreads an error to earlier layers, so the first that it reached comes first.
        order = list(pair.balance.made)
        keys.sort(key=lambda key: order.index(key) if key in order else -1)
    message = (
        f"the loss is that of one process, but {gradient_of(keys, len(used))} {percent(errors[keys[0]])} off"
    )
    advice = f"Look after {listed(keys[:1])} for a detach, or a collective that passes no gradient back."
    return Finding(pair.ours.update, "gradient", message + the_others(keys, len(used), "agree"), advice, keys)


def _is_proven_fair(pair: Pair) -> bool:
    """In half precision, losses on different rows can agree within the tolerance."""
    exact = pair.noise.loss_tolerance < 1e-4
    return pair.same_loss and (pair.same_inputs or (exact and pair.as_many_rows))


def _differs(pair: Pair) -> bool:
    ours, theirs = pair.tables()
    return bool(worst_first(pair.used(ours, scaled(theirs, common_ratio(ours, theirs)))))


def _clipping(pair: Pair) -> Iterator[Finding]:
    ours, theirs = pair.tables(after_clipping=True)
    # Clipping by value, or tensor by tensor, can leave little but the noise.
    keys = worst_first(pair.used(ours, theirs), 3)
    if keys and not pair.excuse:
        size = times(ratio(ours.get(keys[0], ZERO), theirs.get(keys[0], ZERO)))
        message = f"after clipping, {gradient_of(keys, len(ours))} {size} that of one process"
        message += "; unclipped, they agree"
        advice = "Look at the norm and the limit by which it is clipped: neither may depend on the ranks."
        yield Finding(pair.ours.update, "clipping", message, advice, keys, "edited_gradients", indirect=True)
