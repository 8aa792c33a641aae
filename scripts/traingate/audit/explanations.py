"""What a difference between two gradients amounts to, where the numbers themselves show it."""

from statistics import median

from traingate.audit.findings import (
    Choice,
    Finding,
    gradient_of,
    listed,
    percent,
    the_others,
    times,
    worst_first,
)
from traingate.audit.fingerprints import (
    ZERO,
    Table,
    added,
    best_weights,
    common_ratio,
    errors,
    ratio,
    scaled,
    size,
)
from traingate.audit.gradients import mean_gradient
from traingate.audit.pairs import Pair

_EXPLAINED = 0.2  # of the difference may be left, since other terms of the loss may be weighed rightly
_OUTPUT_MARGIN = 10  # times the floor
_COUNT = (
    "This is what a mean of means gives. Sum the loss, and divide by the count of rows or tokens "
    "in the whole update, over all ranks and micro-batches."
)


def by_one_factor(pair: Pair, others: list[Pair]) -> Finding | None:
    ours, theirs = pair.tables()
    factor, made = common_ratio(ours, theirs), pair.gradients
    if worst_first(pair.used(ours, scaled(theirs, factor))):
        return None
    keys, message = list(ours), f"the gradient is {times(factor)} that of one process on the same rows"
    exchanged = {round(one.gradients.factor, 2) for one in others if one.gradients}
    if made and len(exchanged) > 2 and max(exchanged) <= 1:
        return Finding(pair.update, "clipping", message, "Look at the norm by which it is clipped.", keys)
    count, ranks = len(pair.ours.ranks[0].micro_batches), len(pair.ours.ranks)
    sums = [n**sign for n in (ranks, count, ranks * count) for sign in (1, -1)]
    choice = _summed(pair, factor) if any(abs(factor / n - 1) < 0.05 for n in sums) else None
    if made and abs(made.factor / factor - 1) < 0.02:
        advice = "After the all-reduce, divide by the number of ranks exactly once. DDP and FSDP do that."
        return Finding(pair.update, "reduction", message, advice, keys, choice)
    advice = "Look at what the loss is divided by. DDP and FSDP already average over the ranks."
    if count > 1:
        message += f", with {count} micro-batches accumulated"
    return Finding(pair.update, "gradient", message, advice, keys, choice)


def _summed(pair: Pair, factor: float) -> Choice | None:
    """A sum over rows shrinks when it is averaged over the ranks. A mean can only grow by being summed."""
    return None if factor < 1 and pair.our_loss_is_a_mean else "summed"


def by_the_ranks(pair: Pair) -> Finding | None:
    """Where the two may rightly differ somewhat: loss and gradient are both off by the number of ranks."""
    ours, theirs = pair.tables()
    if not (pair.losses and pair.gradients):
        return None
    of_loss = pair.losses[0] / pair.losses[1] * pair.gradients.factor
    of_size = median(size(ours.get(key, ZERO)) / max(size(one), 1e-30) for key, one in theirs.items())
    for factor in (len(pair.teams), 1 / len(pair.teams)):
        if abs(of_loss / factor - 1) < 0.2 and abs(of_size / factor - 1) < 0.35 and factor != 1:
            message = f"the gradient is about {times(factor)} that of one process on the same rows"
            advice = "Look at what the loss is divided by. DDP and FSDP already average over the ranks."
            return Finding(pair.update, "gradient", message, advice, list(ours), _summed(pair, factor))
    return None


def by_own_factors(pair: Pair) -> Finding | None:
    """A few tensors are off by a plain factor, or all but a few."""
    ours, theirs = pair.tables()
    theirs = scaled(theirs, common := common_ratio(ours, theirs))
    keys = worst_first(used := pair.used(ours, theirs))
    factors = {key: ratio(ours.get(key, ZERO), theirs.get(key, ZERO)) for key in keys}
    mended = theirs | {key: theirs.get(key, ZERO) * factors[key] for key in keys}
    if not keys or worst_first(pair.used(ours, mended)) or abs(factors[keys[0]] - 1) < 0.05:
        return None
    if set(pair.wrong).isdisjoint(keys) and abs(common * len(pair.teams) - 1) < 0.02:
        message = f"but for {listed(keys)}, the gradient is {times(common)} that of one process"
        advice = "Look for features that are gathered without their gradient, and then averaged by DDP."
        return Finding(pair.update, "gradient", message, advice, pair.wrong, "summed")
    message = f"{gradient_of(keys, len(used))} {times(common * factors[keys[0]])} that of one process"
    others = "agree" if len(pair.wrong) <= len(keys) else f"are {times(common)} that"
    advice = "Look at what these tensors alone pass through: a hook, a collective, a term of the loss."
    return Finding(pair.update, "gradient", message + the_others(keys, len(used), others), advice, keys)


def fitting_weights(
    pair: Pair, target: Table, parts: list[Table], *, or_rounding: bool = False
) -> list[float] | None:
    """With which the parts make up most of what sets the pair's two gradients apart, if any do.

    In half precision, weights that differ by little leave a rest that is large, but only rounding.
    """
    ours, theirs = pair.tables()
    weights = best_weights(target, parts)
    rest = errors(added(scaled(part, weight) for part, weight in zip(parts, weights, strict=True)), target)
    before = errors(ours, scaled(theirs, common_ratio(ours, theirs)))
    fits = median(rest.values()) <= _EXPLAINED * median(before.values())
    is_rounding = or_rounding and all(error <= pair.tolerance(key) / 2 for key, error in rest.items())
    return weights if (fits or is_rounding) and min(weights) > 0 else None


def by_other_weights(pair: Pair) -> Finding | None:
    """The gradient of all rows at once is a sum of the ranks' micro-batches, only with other weights."""
    ours, theirs = pair.tables()
    if not pair.gradients or not pair.as_many_rows or median(pair.used(ours, theirs).values()) <= 1:
        return None
    own = pair.gradients.micro_batches
    parts = [
        mean_gradient([[one] for one in together], pair.keys)
        for team in pair.teams
        for together in zip(*(own[rank] for rank in team), strict=False)
    ]
    if not (weights := fitting_weights(pair, theirs, parts)):
        return None
    given = [pair.gradients.factor / len(pair.teams) / weight for weight in weights]
    if max(given) / min(given) - 1 < pair.noise.floor:
        return None
    start = f"the gradient is {percent(pair.error)} off that of one process on the same rows"
    return _unequal_weights(pair, start, given)


def term_weights(pair: Pair) -> list[float] | None:
    """What each term of each micro-batch's loss counts, if the probe could tell."""
    if not (made := pair.gradients) or max(made.errors().values(), default=0) > pair.noise.floor * 2:
        return None
    every = [one for own in made.micro_batches for one in own]
    weights = [one.term_weight for one in every if one.site == every[0].site]
    return [abs(weight) for weight in weights if weight] if all(weights) else None


def by_term_weights(pair: Pair) -> Finding | None:
    """This needs no run on all rows at once."""
    return by_given_weights(pair, term_weights(pair))


def by_given_weights(pair: Pair, weights: list[float] | None) -> Finding | None:
    if not weights or max(weights) / min(weights) - 1 < max(pair.noise.floor, 0.001):
        return None
    mean = len(weights) / sum(1 / weight for weight in weights)
    return _unequal_weights(pair, "the terms of the loss weigh unequally", [one / mean for one in weights])


def _unequal_weights(pair: Pair, start: str, given: list[float]) -> Finding:
    several = len(pair.ours.ranks[0].micro_batches) > 1
    what = "the accumulated micro-batches" if several else "the ranks' batches"
    message = f"{start}: {what} count {min(given):.2f} to {max(given):.2f} times as much as they should"
    return Finding(pair.update, "gradient", message, _COUNT, list(pair.tables()[0]), "mean_of_means")


def wrong_outputs(pair: Pair) -> list[int]:
    """The ranks whose model gives other results."""
    return [rank for rank, off in pair.outputs_off.items() if off > _OUTPUT_MARGIN * pair.tolerance("")]


def by_outputs(pair: Pair) -> Finding | None:
    if not (wrong := wrong_outputs(pair)):
        return None
    model = pair.ours.ranks[wrong[0]].calls[0].model
    message = f"for the same row and weights, the output of {model} on rank {wrong[0]} is "
    message += f"{percent(pair.outputs_off[wrong[0]])} off that of one process"
    if len(wrong) < len(pair.outputs_off):
        advice = "Other ranks agree. Look for a buffer, mode or setting that this rank has of its own."
        return Finding(pair.update, "forward", message, advice, ranks=wrong)
    advice = "Look for an operation along the batch's axis, or for a collective that the forward pass lacks."
    return Finding(pair.update, "forward", message, advice, [], "mixed_rows", ranks=wrong)


def unexplained(pair: Pair) -> Finding:
    """Only what was measured."""
    keys, found = pair.wrong, pair.errors
    if (
        pair.gradients
    ):  # Backward spreads an error to earlier layers, so the first that it reached comes first.
        order = list(pair.gradients.made)
        keys.sort(key=lambda key: order.index(key) if key in order else -1)
    off = f"{gradient_of(keys, len(found))} {percent(found[keys[0]])} off"
    others = the_others(keys, len(found), "agree")
    if pair.same_loss:
        advice = f"Look after {keys[0]} for a detach, or for a collective that passes no gradient back."
        message = f"the loss is that of one process, but {off}{others}"
        return Finding(pair.update, "gradient", message, advice, keys)
    message = f"on the same rows and weights, {off} that of one process{others}"
    if pair.losses:
        message += f"; the loss is {pair.losses[0]:.6g}, against {pair.losses[1]:.6g}"
    advice = "Look for what the loss takes from the rank, from the number of ranks or from other ranks."
    return Finding(pair.update, "gradient", message, advice, keys, "mixed_rows")
