"""Every copy of a tensor has the same weights, gradient, settings and state."""

import sys
from collections.abc import Iterator

from traingate.audit.context import Audit
from traingate.audit.findings import (
    Finding,
    Ruling,
    gradient_of,
    listed,
    percent,
    the_others,
    times,
    worst_first,
)
from traingate.audit.fingerprints import ZERO, common_ratio, errors, scaled, size
from traingate.audit.noise import EQUAL
from traingate.audit.run import Quantity, RankTable, Step, differences

TITLE = "The ranks' copies stay equal"
_HOLDS = "the ranks' copies of weights, gradients and optimizer state stay equal"
_AFTER_THE_STEP: dict[Quantity, str] = {"weights": "weights", "state": "optimizer states"}
_TO_TELL_COPIES = 3  # updates
_EXCHANGE = (
    "no_sync, a call of the unwrapped model, or a parameter that DDP ignores or that came after wrapping."
)


def judge(audit: Audit) -> Ruling:
    if audit.ranks == 1:
        return Ruling()
    if audit.layout.is_pipeline:
        gap = "that a pipeline's replicas agree in more than their gradients"
        return Ruling(list(_come_apart(audit, set())), left_out=[gap])
    ruling = Ruling([*_findings(audit), *_come_apart(audit, audit.keys)], _HOLDS)
    # Clipping spreads one tensor's fault to all. What differs before it too shows where that began.
    quantities: list[Quantity] = ["reduced", "applied"]
    if audit.main.exchanges_in_step:
        ruling.compared = "the ranks' weights stay equal; their gradients differ until the optimizer's step"
        quantities = ["weights"]
    for step in audit.steps:
        apart = [_apart(audit, step, quantity) for quantity in quantities]
        for key in apart[0]:
            ruling.errors[key, step.update] = min(one.get(key, 0.0) for one in apart), _limit(audit)
    return ruling


def _findings(audit: Audit) -> Iterator[Finding]:
    initial = differences([rank.initial for rank in audit.main.ranks])
    # An average often begins by taking over the trained weights, so only what is left after that counts.
    judged = audit.keys - (audit.main.averages if audit.steps else set())
    if keys := [key for key in worst_first(initial, EQUAL) if key in judged]:
        message = f"the ranks start with different weights in {listed(keys)}"
        advice = "Broadcast the weights from rank 0, after any loading or initialising."
        yield Finding(1, "init", message + the_others(keys, len(initial), "agree"), advice, keys)
    for step in audit.main.steps:
        if step.is_out_of_line:
            counts = [len(rank.micro_batches) for rank in step.ranks]
            late, early = counts.index(max(counts)), counts.index(min(counts))
            message = f"rank {late} leaves out a step that rank {early} makes"
            advice = "Every rank must decide alike whether to step: all-reduce the condition."
            yield Finding(step.update, "update", message, advice)
            break
    for step in audit.steps:
        if not audit.main.exchanges_in_step:
            yield from _gradients(audit, step)
        yield from _shards_clipped_apart(audit, step)
        yield from _settings(step, audit.keys)
        # Each rank may keep the state of a shard, or of a trial step on its own rows.
        own_state = audit.main.exchanges_in_step or step.ranks[0].record.get("closures", 0) > 1
        for quantity, what in _AFTER_THE_STEP.items():
            if not (quantity == "state" and own_state) and (unequal := _unequal(audit, step, quantity)):
                keys = list(dict.fromkeys(key.partition("/")[0] for key in unequal))
                message = f"after the step, the ranks' {what} differ in {listed(keys)}"
                advice = "Look for a step, decay or change of weights that only some ranks make."
                yield Finding(step.update, "update", message, advice, keys, "local_steps")


def _come_apart(audit: Audit, known: set[str]) -> Iterator[Finding]:
    """Names do not tell copies from shards or stages. But only copies get the same gradient three times."""
    keys = {key for key, tensor in audit.main.tensors.items() if tensor.model} - known
    first = [step for step in audit.steps if step.update < audit.steps[0].update + _TO_TELL_COPIES]
    labels: list[dict[str, str]] = []
    for rank in range(audit.ranks if keys else 0):
        given: dict[str, list[bytes]] = {}
        for step in first:
            for key, one in step.ranks[rank].tables["applied"].table.items():
                given.setdefault(key, []).extend([one.tobytes()] * bool(one.any()))
        is_told = {key: key in keys and len(own) >= _TO_TELL_COPIES for key, own in given.items()}
        labels.append({key: sys.intern(str(hash(tuple(given[key])))) for key in given if is_told[key]})
    for step in audit.steps[len(first) :] if any(labels) else ():
        tables = [own.tables["applied"].table for own in step.ranks]
        ranks = [
            RankTable({key: one for key, one in table.items() if key in own}, own)
            for table, own in zip(tables, labels, strict=True)
        ]
        if apart := worst_first(differences(ranks), audit.floor):
            message = f"the copies of {listed(apart)} get different gradients; until now they got the same"
            yield Finding(step.update, "reduction", message, f"Look for {_EXCHANGE}", apart, "local_steps")
            return


def _limit(audit: Audit) -> float:
    """Ranks that share layers compute their copies' gradients each by itself, with its own rounding."""
    return audit.floor if len(audit.layout.teams) < audit.ranks else EQUAL


def _apart(audit: Audit, step: Step, quantity: Quantity) -> dict[str, float]:
    ranks = [rank.tables[quantity] for rank in step.ranks]
    if quantity in ("reduced", "applied"):  # A rank that holds a tensor and has no gradient applies none.
        stepped = step.whole(quantity)
        for number, (own, rank) in enumerate(zip(ranks, step.ranks, strict=True)):
            if absent := rank.settings.keys() - own.table:
                zeros = {key: ZERO for key in stepped if key in absent}
                ranks[number] = RankTable({**zeros, **own.table}, own.parts)
    return {key: error for key, error in differences(ranks).items() if key.partition("/")[0] in audit.keys}


def _unequal(audit: Audit, step: Step, quantity: Quantity) -> dict[str, float]:
    """The worst first."""
    found = _apart(audit, step, quantity)
    return {key: found[key] for key in worst_first(found, _limit(audit))}


def _gradients(audit: Audit, step: Step) -> Iterator[Finding]:
    if not (applied := _unequal(audit, step, "applied")):
        factor = common_ratio(step.whole("applied"), step.whole("reduced"))
        if factor < 0.999 and (keys := list(_unequal(audit, step, "reduced"))):
            message = "each rank clips its own gradient, before the exchange"
            yield Finding(step.update, "clipping", message, "Exchange first, then clip.", keys, "local_steps")
        return
    reduced = _unequal(audit, step, "reduced")
    every, total = len(step.whole("applied")), len(audit.only_judged(step.whole("applied")))
    first, *others = (own.tables["reduced" if reduced else "applied"] for own in step.ranks)
    for rank, own in enumerate(others, 1):
        copies = [k for k in audit.only_judged(own.table) if own.parts.get(k) == first.parts.get(k)]
        if len(copies) < 2 and own.parts:  # One factor fits any single number.
            continue
        table, like = ({key: one.table.get(key, ZERO) for key in copies} for one in (own, first))
        factor = common_ratio(table, like)
        if abs(factor - 1) > EQUAL and max(errors(table, scaled(like, factor)).values()) < audit.floor:
            message = f"rank {rank} applies {times(factor)} the gradient that rank 0 applies"
            advice = "Every rank must clip and scale alike, by the same norm."
            yield Finding(step.update, "clipping", message, advice, list(applied), "local_steps")
            return
    if reduced:
        keys = list(reduced)
        message = f"{gradient_of(keys, every)} not averaged over the ranks{the_others(keys, total, 'are')}"
        advice = f"The ranks' gradients differ by {percent(reduced[keys[0]])}. Look for {_EXCHANGE}"
        yield Finding(step.update, "reduction", message, advice, keys, "local_steps")
    else:
        message = f"{gradient_of(list(applied), every)} the same on all ranks before clipping, and not after"
        advice = "Every rank must clip the same tensors, by the same norm."
        yield Finding(step.update, "clipping", message, advice, list(applied), "local_steps")


def _shards_clipped_apart(audit: Audit, step: Step) -> Iterator[Finding]:
    factors = []
    for own in step.ranks:
        before = {
            k: one for k, one in own.tables["reduced"].table.items() if k in own.tables["reduced"].parts
        }
        before = {key: one for key, one in before.items() if size(one)}
        after = {key: own.tables["applied"].table[key] for key in before}
        factor = common_ratio(after, before)
        if not before or not max(errors(after, scaled(before, factor)).values()) < audit.floor:
            return  # No shards, or clipping by value.
        factors.append(factor)
    if max(factors) > min(factors) * (1 + audit.floor):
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


def _settings(step: Step, judged: set[str]) -> Iterator[Finding]:
    first = {key: own for key, own in step.ranks[0].settings.items() if key in judged}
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
