"""Trainable tensors get a gradient, are stepped once with it, and move."""

import math
from collections.abc import Iterator

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling, listed, percent
from traingate.audit.fingerprints import ZERO, Fingerprint, distance, size, stacked
from traingate.audit.run import Rank, RankStep, Run, Tensor

TITLE = "Every tensor with a gradient learns"
_HOLDS = "the optimizers move every tensor that gets a gradient"
_VISIBLE = {"float32": 1e-5, "float64": 1e-5}  # a relative change that rounding cannot swallow
_VISIBLE_IN_HALF = 0.05
_NO_DECAY = 0.05  # of a weight in one update; a decay that is written by hand takes far less


def judge(audit: Audit) -> Ruling:
    return Ruling([*_findings(audit), *_changed_after_the_step(audit)], _HOLDS)


def _findings(audit: Audit) -> Iterator[Finding]:
    held = {key for rank in audit.main.ranks for step in rank.steps for key in step.settings}
    copied = {*audit.main.in_modules(held), *(audit.main.tensors[key].master_of for key in held)} - held
    applied = {key for step in audit.main.steps for key in step.whole("applied")}
    for number, rank in enumerate(audit.main.ranks):
        steps = [step for step in rank.steps[: len(audit.main.steps)] if not step.record["skipped"]]
        keys = [k for k, t in rank.tensors.items() if t.trainable and k in audit.keys and all(t.shape)]
        if not steps:
            continue
        reached = {key for step in steps for one in step.micro_batches for key in one.own.table}
        reached |= {key for step in steps for key in step.tables["applied"].table}
        yield from _forgotten(
            rank, steps, [k for k in keys if k in reached and k not in held and k not in copied]
        )
        yield from _not_copied_back(number, rank, steps, [k for k in keys if k in reached and k in copied])
        yield from _cut_off(rank, [k for k in keys if k in held and k not in reached and k not in applied])
        yield from _stuck(rank, steps, [key for key in keys if key in held])
        yield from _stepped_wrongly(audit.main, steps)
    for step in audit.main.steps:
        scaled = step.ranks[0].record.get("clipped_scaled")
        if scaled and scaled["limit"] < scaled["scale"] > 1:
            message = (
                f"the gradient is clipped while the GradScaler's factor of {scaled['scale']:g} is still in it"
            )
            yield Finding(
                step.update, "clipping", message, "Call scaler.unscale_(optimizer) before clipping."
            )


def _changed_after_the_step(audit: Audit) -> Iterator[Finding]:
    """Clamping or normalising a few tensors is usual. The second layout would share this fault."""
    evaluated = {record["update"] for record in audit.main.ranks[0].records.get("evaluation", [])} - {1}
    for step in (step for step in audit.steps if step.update not in evaluated):
        left, used = audit.only_judged(step.whole("left")), step.whole("weights")
        changes = {
            k: distance(used[k], one) / size(one) for k, one in left.items() if k in used and size(one)
        }
        keys = [key for key, change in changes.items() if change > _NO_DECAY]
        if len(keys) > len(changes) / 2:
            message = f"between the optimizer's step and the next forward pass, {listed(keys)} change by "
            advice = "Look for code that scales, clamps or loads weights after the step."
            yield Finding(
                step.update, "update", message + percent(changes[keys[0]]), advice, keys, "edited_weights"
            )


def _last_moves(rank: Rank, steps: list[RankStep], keys: list[str]) -> dict[str, int]:
    """How many steps there were up to each tensor's last change."""
    if not keys:
        return {}
    tables = [rank.initial, *(step.tables["weights"] for step in steps)]
    states = np.array([stacked(own.table, keys, absent=ZERO + math.nan) for own in tables])
    changes = (states[1:] != states[:-1]).any(2) * np.arange(1, len(states))[:, None]
    return dict(zip(keys, changes.max(0, initial=0).tolist(), strict=True))


def _forgotten(rank: Rank, steps: list[RankStep], keys: list[str]) -> Iterator[Finding]:
    steps = [step for step in steps if step.tables["weights"].table]
    # A model in evaluation mode, such as a teacher, is not meant to learn.
    keys = [
        key for key, last in _last_moves(rank, steps, keys).items() if rank.tensors[key].training and not last
    ]
    if keys and steps:
        verb = "gets a gradient, but is" if len(keys) == 1 else "get gradients, but are"
        message = f"{listed(keys)} {verb} in no optimizer that steps"
        advice = (
            "Build the optimizer from all parameters, after the model is final; or set requires_grad=False."
        )
        yield Finding(1, "update", message, advice, keys, "frozen", True)


def _not_copied_back(number: int, rank: Rank, steps: list[RankStep], keys: list[str]) -> Iterator[Finding]:
    """The optimizers step a flat buffer or a master copy of these."""
    steps = [step for step in steps if step.tables["weights"].table]
    still = {key: 0.0 for key, last in _last_moves(rank, steps, keys).items() if not last}
    for step in steps if still else ():
        rate = min((own.get("lr", 0.0) for own in step.settings.values()), default=0.0)
        for key in still:
            gradient = sum((one.own.table.get(key, ZERO) for one in step.micro_batches), ZERO)
            still[key] += rate * _pull(rank.tensors[key], gradient)
    if keys := [k for k, due in still.items() if _is_visible(due, rank.tensors[k], rank.initial.table[k])]:
        message = f"on rank {number}, the model never gets the new weights of {listed(keys)}"
        advice = "After the step, all-gather the optimizer's shards, and copy them into the model."
        yield Finding(1, "update", message, advice, keys, "frozen")


def _pull(tensor: Tensor, gradient: Fingerprint) -> float:
    """Adam moves each number by about the rate, and SGD by the rate times the gradient."""
    return min(size(gradient), math.sqrt(math.prod(tensor.shape)))


def _is_visible(move: float, tensor: Tensor, weights: Fingerprint) -> bool:
    return move > _VISIBLE.get(tensor.dtype, _VISIBLE_IN_HALF) * size(weights)


def _cut_off(rank: Rank, unreached: list[str]) -> Iterator[Finding]:
    behind = {key for step in rank.steps for key in step.cut_off}
    if keys := [key for key in unreached if key in behind]:
        message = f"no gradient ever reaches {listed(keys)}, behind a detach or no_grad"
        advice = "Remove the detach or no_grad after this layer, or set requires_grad=False."
        yield Finding(1, "gradient", message, advice, keys, "frozen", True)


def _stuck(rank: Rank, steps: list[RankStep], keys: list[str]) -> Iterator[Finding]:
    steps = [step for step in steps if step.tables["weights"].table]
    since: dict[str, int] = {}
    for key, last in _last_moves(rank, steps, keys).items():
        still = [s for s in steps[last:] if key in s.tables["applied"].table]
        if len(still) < 3 or not any(size(step.tables["applied"].table[key]) for step in still):
            continue
        rates = [step.settings[key].get("lr", math.nan) for step in still]
        tensor, weights = rank.tensors[key], still[0].tables["weights"].table[key]
        pulls = [_pull(tensor, step.tables["applied"].table[key]) for step in still]
        expected = max(rate * pull for rate, pull in zip(rates, pulls, strict=True))
        never_had_a_rate = not any(step.settings[key].get("lr", 1) for step in steps if key in step.settings)
        if never_had_a_rate or _is_visible(expected, tensor, weights):
            since[key] = still[0].record["update"]
    if since:
        keys = [key for key in since if since[key] == min(since.values())]
        message = f"{listed(keys)} {'does' if len(keys) == 1 else 'do'} not move, in spite of a gradient"
        advice = "Look for a rate of zero, or for code that puts the old weights back."
        yield Finding(since[keys[0]], "update", message, advice, keys, "frozen")


def _stepped_wrongly(run: Run, steps: list[RankStep]) -> Iterator[Finding]:
    counts: dict[int, float] = {}
    for step in steps:
        update, optimizer = step.record["update"], step.record["optimizer"]
        if step.again:
            keys = run.in_modules(step.again)
            message = f"the same gradient is applied twice to {listed(keys)}"
            advice = "Look for a second call of step, or for a parameter that is in two optimizers."
            yield Finding(update, "update", message, advice, keys, "kept_gradients")
        if step.fresh and counts.get(optimizer):
            message = "the optimizer has lost its state, such as its moments"
            advice = "Make the optimizer once, outside the loop."
            yield Finding(update, "update", message, advice, run.in_modules(step.settings), "restarts")
        counts[optimizer] = len(step.tables["state"].table) or counts.get(optimizer, 0)
