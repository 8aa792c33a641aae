"""Every copy of a tensor has the same weights, gradient, settings and state."""

from collections.abc import Iterator

from traingate.audit.findings import Finding, gradient_of, listed, percent, the_others, times, worst_first
from traingate.audit.fingerprints import ZERO, common_ratio, distance, errors, scaled, size, sizes
from traingate.audit.run import Local, Quantity, Step
from traingate.audit.subject import Subject

PASSED = "the ranks' copies of weights, gradients and optimizer state stay equal"
_EQUAL = 2e-6  # Copies are equal to the bit; two devices may round their fingerprints differently.
_AFTER_THE_STEP: dict[Quantity, str] = {"weights": "weights", "state": "optimizer states"}
_EXCHANGE = (
    "no_sync, a call of the unwrapped model, or a parameter that DDP ignores or that came after wrapping."
)


def reason_to_skip(subject: Subject) -> str | None:
    if subject.ranks == 1:
        return ""
    return "the stages of a pipeline hold different layers" if subject.is_pipeline else None


def findings(subject: Subject) -> Iterator[Finding]:
    initial = differences([rank.initial for rank in subject.main.ranks])
    if keys := [key for key in worst_first(initial, _EQUAL) if key in subject.keys]:
        message = f"the ranks start with different weights in {listed(keys)}"
        advice = "Broadcast the weights from rank 0, after any loading or initialising."
        yield Finding(1, "init", message + the_others(keys, len(initial), "agree"), advice, keys)
    for step in subject.main.steps:
        if step.is_out_of_line:
            counts = [len(rank.passes) for rank in step.ranks]
            late, early = counts.index(max(counts)), counts.index(min(counts))
            message = f"rank {late} leaves out a step that rank {early} makes"
            advice = "Every rank must decide alike whether to step: all-reduce the condition."
            yield Finding(step.update, "update", message, advice)
            break
    drifting = {key for step in subject.steps for key in _unequal(subject, step, "weights")}
    # Some trainers average the weights after each step. Low precision can hide a drift, though.
    exact = all(subject.main.tensors[key].dtype in ("float32", "float64") for key in subject.keys)
    averages_weights = exact and not drifting and len(subject.steps) > 2
    for step in subject.steps:
        if not averages_weights:
            yield from _gradients(subject, step)
        yield from _shards_clipped_apart(subject, step)
        yield from _settings(step)
        for quantity, what in _AFTER_THE_STEP.items():
            if unequal := _unequal(subject, step, quantity):
                keys = list(dict.fromkeys(key.partition("/")[0] for key in unequal))
                message = f"after the step, the ranks' {what} differ in {listed(keys)}"
                advice = "Look for a step, decay or change of weights that only some ranks make."
                yield Finding(step.update, "update", message, advice, keys, "local_steps")


def differences(ranks: list[Local]) -> dict[str, float]:
    """For each tensor that has copies: how far they are from the first, relative to its size."""
    first: dict[tuple[str, str], int] = {}
    found: dict[str, float] = {}
    scales = [sizes(local.table) for local in ranks]
    for rank, local in enumerate(ranks):
        for key, one in local.table.items():
            if (other := first.setdefault((key, local.parts.get(key, "")), rank)) != rank:
                scale = max(scales[rank][key], scales[other][key])
                found[key] = max(found.get(key, 0.0), distance(one, ranks[other].table[key]) / scale)
    return found


def _unequal(subject: Subject, step: Step, quantity: Quantity) -> dict[str, float]:
    """The worst first."""
    ranks = [rank.tables[quantity] for rank in step.ranks]
    if quantity in ("reduced", "applied"):  # A rank that holds a tensor and has no gradient applies none.
        absent = [{k: ZERO for k in step.whole(quantity) if k in rank.settings} for rank in step.ranks]
        ranks = [Local(zeros | own.table, own.parts) for zeros, own in zip(absent, ranks, strict=True)]
    # Ranks that share layers compute their copies' gradients each by itself, with its own rounding.
    limit = subject.floor if len(subject.teams) < subject.ranks else _EQUAL
    found = {k: error for k, error in differences(ranks).items() if k.partition("/")[0] in subject.keys}
    if quantity != "state":
        subject.measured(step.update, {key: error / limit for key, error in found.items()})
    return {key: found[key] for key in worst_first(found, limit)}


def _gradients(subject: Subject, step: Step) -> Iterator[Finding]:
    if not (applied := _unequal(subject, step, "applied")):
        factor = common_ratio(step.whole("applied"), step.whole("reduced"))
        if factor < 0.999 and (keys := list(_unequal(subject, step, "reduced"))):
            message = "each rank clips its own gradient, before the exchange"
            yield Finding(step.update, "clipping", message, "Exchange first, then clip.", keys, "local_steps")
        return
    reduced = _unequal(subject, step, "reduced")
    total = len(step.whole("applied"))
    tables = [own.tables["reduced" if reduced else "applied"].table for own in step.ranks]
    for rank, table in enumerate(tables):
        factor = common_ratio(table, tables[0])
        if (
            abs(factor - 1) > _EQUAL
            and max(errors(table, scaled(tables[0], factor)).values()) < subject.floor
        ):
            message = f"rank {rank} applies {times(factor)} the gradient that rank 0 applies"
            advice = "Every rank must clip and scale alike, by the same norm."
            yield Finding(step.update, "clipping", message, advice, list(applied), "local_steps")
            return
    if reduced:
        keys = list(reduced)
        message = f"{gradient_of(keys, total)} not averaged over the ranks{the_others(keys, total, 'are')}"
        advice = f"The ranks' gradients differ by {percent(reduced[keys[0]])}. Look for {_EXCHANGE}"
        yield Finding(step.update, "reduction", message, advice, keys, "local_steps")
    else:
        message = f"{gradient_of(list(applied), total)} the same on all ranks before clipping, and not after"
        advice = "Every rank must clip the same tensors, by the same norm."
        yield Finding(step.update, "clipping", message, advice, list(applied), "local_steps")


def _shards_clipped_apart(subject: Subject, step: Step) -> Iterator[Finding]:
    factors = []
    for own in step.ranks:
        before = {
            k: one for k, one in own.tables["reduced"].table.items() if k in own.tables["reduced"].parts
        }
        before = {key: one for key, one in before.items() if size(one)}
        after = {key: own.tables["applied"].table[key] for key in before}
        factor = common_ratio(after, before)
        if not before or not max(errors(after, scaled(before, factor)).values()) < subject.floor:
            return  # No shards, or clipping by value.
        factors.append(factor)
    if max(factors) > min(factors) * (1 + subject.floor):
        yield shards_finding(step.update, factors)


def shards_finding(update: int, factors: list[float]) -> Finding:
    low, high = min(factors), max(factors)
    message = (
        f"each rank scales its shard of the gradient differently: rank {factors.index(low)} by {low:.3g}, "
        f"rank {factors.index(high)} by {high:.3g}"
    )
    return Finding(
        update, "clipping", message, "Clip by the norm of the whole gradient, not of a rank's shard."
    )


def _settings(step: Step) -> Iterator[Finding]:
    first = step.ranks[0].settings
    for rank, own in enumerate(step.ranks):
        keys = [key for key in own.settings if key in first and own.settings[key] != first[key]]
        if keys:
            ours, theirs = first[keys[0]], own.settings[keys[0]]
            name = next(name for name in [*ours, *theirs] if ours.get(name) != theirs.get(name))
            what = "the learning rate" if name == "lr" else name
            message = (
                f"{what} is {ours.get(name, 0):.6g} on rank 0, and {theirs.get(name, 0):.6g} on rank {rank}"
            )
            advice = "Every rank must build the optimizer alike, and step the schedule."
            yield Finding(step.update, "update", message, advice, keys, "local_steps")
            return
