"""The gradient that the optimizer gets is the mean over the ranks of what their backward calls made."""

import math
from collections.abc import Iterator
from statistics import median

from traingate.audit.balance import Balance, balances, mean_gradient
from traingate.audit.findings import Finding, gradient_of, percent, the_others, times, worst_first
from traingate.audit.fingerprints import FLOOR, ZERO, Table, added, best_weights, ratio, scaled
from traingate.audit.rules.replicas import shards_finding
from traingate.audit.subject import Subject

PASSED = "the optimizer gets the mean of the gradients that the ranks computed"
_MADE = "the mean of what the ranks computed"


def reason_to_skip(subject: Subject) -> str | None:
    if subject.is_pipeline:
        return "the stages of a pipeline hold different layers"
    return None if subject.balances else "the optimizer's gradients do not come straight from backward()"


def findings(subject: Subject) -> Iterator[Finding]:
    alone = balances(subject.alone, subject.keys, subject.floor) if subject.alone else {}
    # What one process does to its gradients too, such as clipping each by hand, is no fault of the exchange.
    edited = {key for one in alone.values() for key in worst_first(one.errors(), _tolerance(subject, one))}
    previous: dict[int, Table] = {}
    for balance in subject.balances.values():
        step, tolerance = balance.step, _tolerance(subject, balance)
        used = {key: error / tolerance for key, error in balance.errors().items()}
        if keys := worst_first(used):
            found = _explained(subject, balance, previous.get(step.optimizer), tolerance)
            found = found or _by_tensor(subject, balance, keys, edited)
            if found:
                yield found
            elif balance.made is balance.got:
                used = {}
            else:
                subject.not_covered.append("conservation of gradients that the trainer edits by hand")
                used = {key: share for key, share in used.items() if key not in edited}
        subject.measured(step.update, used)
        previous[step.optimizer] = step.whole("applied")


def _tolerance(subject: Subject, balance: Balance) -> float:
    return subject.floor * math.sqrt(max(1, len(balance.passes[0]) / 2, len(balance.passes) / 4))


def _fits(balance: Balance, parts: list[Table], tolerance: float) -> list[float] | None:
    """The weights with which the parts make up what the optimizer got, if any do."""
    weights = best_weights(balance.got, parts) if balance.got else [math.nan] * len(parts)
    expected = added(scaled(part, weight) for part, weight in zip(parts, weights, strict=True))
    return weights if all(error <= tolerance for error in balance.errors(expected).values()) else None


def _explained(
    subject: Subject, balance: Balance, previous: Table | None, tolerance: float
) -> Finding | None:
    step, update = balance.step, balance.step.update
    if not any(one.any() for one in balance.got.values()):
        message = "the gradient is cleared before the optimizer gets it"
        return Finding(update, "gradient", message, "Call zero_grad after the step.", list(balance.made))
    if previous and (weights := _fits(balance, [balance.made, previous], tolerance)):
        message = "the gradient still holds that of the update before"
        message += f", {times(weights[1])}" if abs(weights[1] - 1) > 0.02 else ""
        advice = "Call zero_grad once in every update."
        return Finding(update, "gradient", message, advice, list(balance.got), "kept_gradients")
    if subject.ranks > 1 and any(rank.tables["reduced"].parts for rank in step.ranks):
        shards = [subject.only_judged(rank.tables["reduced"].table) for rank in step.ranks]
        weights = best_weights(balance.made, shards)
        undone = added(scaled(shard, w * balance.factor) for shard, w in zip(shards, weights, strict=True))
        rest = Balance(step, undone, balance.made, balance.passes, balance.factor, balance.scale).errors()
        if all(weights) and max(rest.values()) <= tolerance:
            return shards_finding(update, [1 / weight for weight in weights])
    by_rank = [mean_gradient([own], set(balance.scale)) for own in balance.passes]
    if len(subject.teams) == subject.ranks > 1 and (weights := _fits(balance, by_rank, tolerance)):
        if min(weights) < 0.01 * max(weights):
            message = f"the exchange leaves out the gradient of rank {weights.index(min(weights))}"
            advice = "Use an all-reduce over all replicas, not a broadcast or a smaller group."
            return Finding(update, "reduction", message, advice, list(balance.got))
        if sum(weights) < 0.99:
            shares = [weight * subject.ranks for weight in weights]
            message = "each rank scales its own gradient before the exchange, "
            message += f"by {min(shares):.3g} to {max(shares):.3g}"
            return Finding(update, "clipping", message, "Exchange first, then clip.", list(balance.got))
        # Weighing each rank by its share of the rows is right, and is left to the reference.
        balance.made, balance.factor = balance.got, 1.0
    return None


def _by_tensor(subject: Subject, balance: Balance, keys: list[str], edited: set[str]) -> Finding | None:
    errors, update, total = balance.errors(), balance.step.update, len(balance.scale)
    if max(errors.values()) <= _tolerance(subject, balance):
        return None
    factors = [_factor(one, keys[0]) for one in subject.balances.values() if one.step.update >= update]
    factors = [factor for factor in factors if math.isfinite(factor)][:3]
    steady = factors and max(factors) - min(factors) < subject.floor * 2 and abs(factors[0] - 1) > 0.02
    advice = "Look at hooks on these tensors, and at the code between backward and the optimizer's step."
    if steady:
        message = f"{gradient_of(keys, total)} {times(factors[0])} {_MADE}{the_others(keys, total, 'agree')}"
        return Finding(update, "reduction", message, advice, keys, "edited_gradients")
    if stale := _kept_from_before(subject, balance, keys):
        return stale
    if not (keys := [key for key in keys if key not in edited]) or len(edited) > total / 2:
        return None
    message = f"{gradient_of(keys, total)} {percent(errors[keys[0]])} off {_MADE}"
    if median(errors.values()) > subject.floor and errors[keys[0]] < FLOOR["bfloat16"]:
        advice = "So small a difference suggests that the gradients are exchanged in half precision."
        return Finding(update, "reduction", message, advice, keys, "rounded")
    message += the_others(keys, total, "agree")
    return Finding(update, "reduction", message, advice, keys, "edited_gradients")


def _factor(balance: Balance, key: str) -> float:
    return ratio(balance.got.get(key, ZERO), balance.made.get(key, ZERO)) / balance.factor


def _kept_from_before(subject: Subject, balance: Balance, keys: list[str]) -> Finding | None:
    step = balance.step
    earlier = [one for one in subject.steps if one.update < step.update and one.optimizer == step.optimizer]
    previous = (
        {key: one for key, one in earlier[-1].whole("applied").items() if key in keys} if earlier else {}
    )
    errors = balance.errors(added([scaled(balance.made, balance.factor), previous]))
    if max(errors.values()) > _tolerance(subject, balance):
        return None
    message = f"{gradient_of(keys, len(errors))} not cleared between updates"
    advice = "Call zero_grad on all parameters."
    return Finding(step.update, "gradient", message, advice, keys, "kept_gradients")
