"""The gradient that the optimizer gets is the mean over the ranks of what their backward calls made."""

import math
from statistics import median

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling, gradient_of, percent, the_others, times, worst_first
from traingate.audit.fingerprints import ZERO, Table, added, best_weights, ratio, scaled
from traingate.audit.gradients import Gradients, gradients_of, mean_gradient
from traingate.audit.noise import FLOOR
from traingate.audit.rules.replicas import shards_finding
from traingate.audit.run import differences

TITLE = "No gradient is lost on the way"
_HOLDS = "on average over the ranks, the optimizers get the gradients that backward made"
_MADE = "the mean of what the ranks computed"


def judge(audit: Audit) -> Ruling:
    if not (audit.layout.is_aligned and audit.gradients):  # Which ranks should be averaged is not known.
        return Ruling()
    alone = gradients_of(audit.alone, audit.keys, audit.floor) if audit.alone else {}
    whole = [one for one in alone.values() if not one.step.ranks[0].record.get("part")]
    # What one process does to its gradients too, such as clipping each by hand, is no fault of the exchange.
    edited = {key for one in whole for key in worst_first(one.errors(), _tolerance(audit, one))}
    ruling = Ruling(compared=_HOLDS)
    previous: dict[int, Table] = {}
    for gradients in audit.gradients.values():
        step, tolerance, errors = gradients.step, _tolerance(audit, gradients), gradients.errors()
        if keys := worst_first(errors, tolerance):
            weights = _weights_of_ranks(audit, gradients, tolerance)
            found = _explained(audit, gradients, previous.get(step.optimizer), weights)
            if found := found or (None if weights else _by_tensor(audit, gradients, keys, edited)):
                ruling.findings.append(found)
            else:  # Weighing each rank by its rows, or editing by hand, is left to the second layout.
                ruling.compared = ""
                errors = {key: error for key, error in errors.items() if key not in keys}
        ruling.errors |= {(key, step.update): (error, tolerance) for key, error in errors.items()}
        previous[step.optimizer] = step.whole("applied")
    return ruling


def _tolerance(audit: Audit, gradients: Gradients) -> float:
    return audit.floor * math.sqrt(
        max(1, len(gradients.micro_batches[0]) / 2, len(gradients.micro_batches) / 4)
    )


def _fits(gradients: Gradients, parts: list[Table], tolerance: float) -> list[float] | None:
    """The weights with which the parts make up what the optimizer got, if any do."""
    weights = best_weights(gradients.got, parts) if gradients.got else [math.nan] * len(parts)
    expected = added(scaled(part, weight) for part, weight in zip(parts, weights, strict=True))
    return weights if all(error <= tolerance for error in gradients.errors(expected).values()) else None


def _weights_of_ranks(audit: Audit, gradients: Gradients, tolerance: float) -> list[float] | None:
    if not len(audit.layout.teams) == audit.ranks > 1:
        return None
    by_rank = [mean_gradient([own], set(gradients.scale)) for own in gradients.micro_batches]
    return _fits(gradients, by_rank, tolerance)


def _explained(
    audit: Audit, gradients: Gradients, previous: Table | None, of_ranks: list[float] | None
) -> Finding | None:
    step, update, tolerance = gradients.step, gradients.step.update, _tolerance(audit, gradients)
    if not any(one.any() for one in gradients.got.values()):
        message = "the gradient is cleared before the optimizer gets it"
        return Finding(update, "gradient", message, "Call zero_grad after the step.", list(gradients.made))
    if previous and (weights := _fits(gradients, [gradients.made, previous], tolerance)):
        message = "the gradient still holds that of the update before"
        message += f", {times(weights[1])}" if abs(weights[1] - 1) > 0.02 else ""
        advice = "Call zero_grad once in every update."
        return Finding(update, "gradient", message, advice, list(gradients.got), "kept_gradients")
    if audit.ranks > 1 and any(rank.tables["reduced"].parts for rank in step.ranks):
        shards = [audit.only_judged(rank.tables["reduced"].table) for rank in step.ranks]
        weights = best_weights(gradients.made, shards)
        undone = added(scaled(shard, w * gradients.factor) for shard, w in zip(shards, weights, strict=True))
        rest = Gradients(
            step, undone, gradients.made, gradients.micro_batches, gradients.factor, gradients.scale
        ).errors()
        if all(weights) and max(rest.values()) <= tolerance:
            return shards_finding(update, [1 / weight for weight in weights])
    if weights := of_ranks:
        if min(weights) < 0.01 * max(weights):
            message = f"the exchange leaves out the gradient of rank {weights.index(min(weights))}"
            advice = "Use an all-reduce over all replicas, not a broadcast or a smaller group."
            return Finding(update, "reduction", message, advice, list(gradients.got))
        if sum(weights) < 0.99:
            shares = [weight * audit.ranks for weight in weights]
            message = "each rank scales its own gradient before the exchange, "
            message += f"by {min(shares):.3g} to {max(shares):.3g}"
            return Finding(update, "clipping", message, "Exchange first, then clip.", list(gradients.got))
    return None


def _by_tensor(audit: Audit, gradients: Gradients, keys: list[str], edited: set[str]) -> Finding | None:
    errors, update, total = gradients.errors(), gradients.step.update, len(gradients.scale)
    if max(errors.values()) <= _tolerance(audit, gradients):
        return None
    factors = [_factor(one, keys[0]) for one in audit.gradients.values() if one.step.update >= update]
    factors = [factor for factor in factors if math.isfinite(factor)][:3]
    steady = factors and max(factors) - min(factors) < audit.floor * 2 and abs(factors[0] - 1) > 0.02
    advice = "Look at hooks on these tensors, and at the code between backward and the optimizer's step."
    if steady:
        message = f"{gradient_of(keys, total)} {times(factors[0])} {_MADE}{the_others(keys, total, 'agree')}"
        return Finding(update, "reduction", message, advice, keys, "edited_gradients")
    if stale := _kept_from_before(audit, gradients, keys):
        return stale
    if not (keys := [key for key in keys if key not in edited]) or len(edited) > total / 2:
        return None
    message = f"{gradient_of(keys, total)} {percent(errors[keys[0]])} off {_MADE}"
    if median(errors.values()) > audit.floor and errors[keys[0]] < FLOOR["bfloat16"]:
        advice = "So small a difference suggests that the gradients are exchanged in half precision."
        return Finding(update, "reduction", message, advice, keys, "rounded")
    apart = differences([rank.tables["applied"] for rank in gradients.step.ranks])
    if max(apart.values(), default=0) > audit.floor and not audit.main.exchanges_in_step:
        return None  # The rule of the copies says how they differ.
    message += the_others(keys, total, "agree")
    return Finding(update, "reduction", message, advice, keys, "edited_gradients")


def _factor(gradients: Gradients, key: str) -> float:
    return ratio(gradients.got.get(key, ZERO), gradients.made.get(key, ZERO)) / gradients.factor


def _kept_from_before(audit: Audit, gradients: Gradients, keys: list[str]) -> Finding | None:
    step = gradients.step
    earlier = [one for one in audit.steps if one.update < step.update and one.optimizer == step.optimizer]
    previous = (
        {key: one for key, one in earlier[-1].whole("applied").items() if key in keys} if earlier else {}
    )
    errors = gradients.errors(added([scaled(gradients.made, gradients.factor), previous]))
    if max(errors.values()) > _tolerance(audit, gradients):
        return None
    message = f"{gradient_of(keys, len(errors))} not cleared between updates"
    advice = "Call zero_grad on all parameters."
    return Finding(step.update, "gradient", message, advice, keys, "kept_gradients")
