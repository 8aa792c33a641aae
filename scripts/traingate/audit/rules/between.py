"""What no gradient shows: stale casts, buffers that drift apart, a hasty schedule, and shared noise."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Phase, Ruling, listed
from traingate.audit.fingerprints import distance, size
from traingate.audit.run import RankStep, Run, Step

TITLE = "Nothing goes wrong between the updates"
_HOLDS = "no cast is stale, no schedule hurries, and the ranks share their buffers and not their noise"
_EQUAL = 1e-5  # Two devices may round their fingerprints differently.
_TWICE = 2  # updates that must show a habit


def judge(audit: Audit) -> Ruling:
    run = audit.main
    findings = [*_stale_casts(run), *_hasty_schedules(run)]
    if len(run.ranks) > 1:
        findings += [*_unequal_buffers(run), *_same_noise(run)]
    return Ruling(findings, _HOLDS * bool(run.ranks[0].records.get("casts")))


def _stale_casts(run: Run) -> Iterator[Finding]:
    records = [record for rank in run.ranks for record in rank.records.get("casts", []) if record["stale"]]
    if first := min(records, key=lambda record: record["update"], default=None):
        message = f"the forward pass uses casts of {listed(first['stale'])} from before the optimizer's step"
        advice = (
            "autocast keeps its casts until its outermost block ends. Enter it anew for each forward pass."
        )
        yield Finding(first["update"], "forward", message, advice, first["stale"])


def _hasty_schedules(run: Run) -> Iterator[Finding]:
    """One that stands still is no finding, since many advance once an epoch."""
    firsts = {record["update"]: record for record in reversed(run.ranks[0].records.get("schedules", []))}
    passes = {step.update: len(step.ranks[0].micro_batches) for step in reversed(run.sound_steps)}
    records = [firsts[update] for update in sorted(firsts) if update in passes]
    for index, (name, _) in enumerate(records[0]["at"] if records else []):
        places = [record["at"][index][1] for record in records]
        if len(places) <= _TWICE or not all(type(place) is int for place in places):
            continue
        usual = len(run.ranks) if records[0]["by_rank"] else 1
        strides = [after - before for before, after in pairwise(places)]
        pieces = passes[records[0]["update"]]
        # A far longer stride counts rows or tokens.
        if all(usual < stride <= 2 * pieces * len(run.ranks) for stride in strides[:_TWICE]):
            times = strides[0] // usual if strides[0] % usual == 0 else strides[0]
            cause = ", as often as there are micro-batches" * (times == pieces)
            message = f"the schedule {name} is stepped {times} times in each update{cause}"
            advice = "Step the schedule once, right after the optimizer."
            yield Finding(records[1]["update"], "update", message, advice, [], "schedule", True)
            return


def _unequal_buffers(run: Run) -> Iterator[Finding]:
    """Only between ranks that hold the same weights; others may rightly hold other parts of a buffer."""
    first = run.ranks[0]
    for number, rank in enumerate(run.ranks[1:], 1):
        whole = first.initial.table.keys() - first.initial.parts.keys()
        if rank.tensors.keys() != first.tensors.keys() or any(
            _differ(rank.initial.table[key], first.initial.table[key]) for key in whole
        ):
            continue
        unequal = [
            (ours["update"], [k for k, v in ours["values"].items() if _differ(v, theirs["values"].get(k, v))])
            for ours, theirs in zip(
                first.records.get("buffers", []), rank.records.get("buffers", []), strict=False
            )
        ]
        for update, keys in unequal:
            if names := [key.partition(" [")[0] for key in keys if key in unequal[-1][1]]:
                noun = "buffer" if len(names) == 1 else "buffers"
                if update:
                    message = f"ranks 0 and {number} change the {noun} {listed(names)} differently"
                    advice = "All-reduce what a buffer is computed from, or it follows one rank's rows only."
                else:
                    message = (
                        f"ranks 0 and {number} start with different values in the {noun} {listed(names)}"
                    )
                    advice = "Broadcast the buffers from rank 0, as the weights are."
                phase: Phase = "update" if update else "init"
                yield Finding(max(update, 1), phase, message, advice, names, "local_buffers")
                return


def _differ(one: Any, other: Any) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    return distance(one, other) > _EQUAL * size(one)


def _same_noise(run: Run) -> Iterator[Finding]:
    steps = {step.update: step for step in reversed(run.sound_steps)}
    weights = [tensor.shape for tensor in run.tensors.values()]
    drawn = [
        {
            (draw["site"], record["update"], draw["hash"])
            for record in rank.records.get("noise", [])
            for draw in record["draws"]
            if record["update"] in steps
            and draw["shape"] not in weights
            and draw["shape"][0] in _counts_of_rows(steps[record["update"]].ranks[number])
        }
        for number, rank in enumerate(run.ranks)
    ]
    for number in range(1, len(run.ranks)):
        shared: dict[str, dict[int, str]] = {}
        for site, update, value in sorted(drawn[0] & drawn[number]):
            if _have_other_rows(steps[update], number):
                shared.setdefault(site, {})[update] = value
        for site, values in shared.items():
            if len(set(values.values())) >= _TWICE:
                message = f"ranks 0 and {number} draw the same noise for different rows, at {site}"
                advice = (
                    "Once the model is made, seed each rank's generator differently, as with seed + rank."
                )
                yield Finding(min(values), "data", message, advice, [], "same_noise", True)
                return


def _counts_of_rows(step: RankStep) -> set[int]:
    return {call.count for call in step.calls} | {batch["count"] for batch in step.batches}


def _have_other_rows(step: Step, number: int) -> bool:
    """Ranks that compute the same rows together, or each a part of them, need the same noise."""
    ours, theirs = step.ranks[0], step.ranks[number]
    loaded = [[batch["rows"] for batch in own.batches] for own in (ours, theirs)]
    return ours.rows != theirs.rows and not (loaded[0] and loaded[0] == loaded[1])
