"""A loader that shuffles gives each epoch a new order, and no loader gives a batch twice in a row."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling
from traingate.audit.run import Run

TITLE = "Each epoch is shuffled anew"
_HOLDS = "no epoch repeats an order that should be shuffled"
_SHUFFLE = "Call sampler.set_epoch(epoch) before each epoch, or seed the shuffle by the epoch."
_FEWEST_ROWS = 6  # fewer can come in the same order by chance
Batches = list[dict[str, Any]]


def judge(audit: Audit) -> Ruling:
    epochs = _epochs(audit.main, 0)
    if not epochs:
        return Ruling(left_out=["the order of rows: the trainer uses no DataLoader"])
    findings = list(_findings(audit))
    if findings or any(len(own) > 1 for own in epochs.values()):
        return Ruling(findings, _HOLDS)
    # After an epoch was cut short, a trainer that computes the epoch from its step is still in the first.
    for order in audit.main.ranks[0].records.get("order", []):
        before, after = order["batches"]
        if before != after:
            return Ruling(compared=_HOLDS)
        if order["untold"]:
            message = (
                "epoch 2 begins with the rows of epoch 1 in the same order, though its sampler should shuffle"
            )
            return Ruling([Finding(order["update"], "data", message, _SHUFFLE, [], "fixed_order", True)])
    return Ruling(left_out=["whether the next epoch is shuffled anew: the audit ends within the first"])


def _findings(audit: Audit) -> Iterator[Finding]:
    alone = _epochs(audit.alone, 0) if audit.alone else {}
    shuffles_alone = any(
        not _repeats(before, after) for epochs in alone.values() for before, after in pairwise(epochs)
    )
    for rank in range(audit.ranks):
        for epochs in _epochs(audit.main, rank).values():
            yield from _batches_twice(epochs[0], rank)
            for number, (before, after) in enumerate(pairwise(epochs), 2):
                rows = min(sum(batch["count"] for batch in epoch) for epoch in (before, after))
                if rows < _FEWEST_ROWS or not _repeats(before, after):
                    continue
                if after[0]["shuffles"] or shuffles_alone:
                    why = "its sampler should shuffle" if after[0]["shuffles"] else "one process shuffles"
                    message = (
                        f"epoch {number} has the rows of epoch {number - 1} in the same order, though {why}"
                    )
                    yield Finding(after[0]["update"], "data", message, _SHUFFLE, [], "fixed_order", True)


def _epochs(run: Run, rank: int) -> dict[int, list[Batches]]:
    """By loader."""
    found: dict[int, dict[int, Batches]] = {}
    for step in run.steps:
        for batch in step.ranks[rank].batches:
            epochs = found.setdefault(batch["loader"], {})
            epochs.setdefault(batch["epoch"], []).append(batch | {"update": step.update})
    return {loader: list(epochs.values()) for loader, epochs in found.items()}


def _repeats(before: Batches, after: Batches) -> bool:
    """By content; or, since augmentation changes that, by the indices and one column, such as the labels."""
    return all(
        (one["rows"] and one["rows"] == other["rows"])
        or (one["indices"] and one["indices"] == other["indices"] and _share_a_column(one, other))
        for one, other in zip(before, after, strict=False)
    )


def _share_a_column(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return len(one["columns"]) < 2 or bool(set(one["columns"]) & set(other["columns"]))


def _batches_twice(batches: Batches, rank: int) -> Iterator[Finding]:
    again = [
        after for before, after in pairwise(batches) if after["rows"] and before["rows"] == after["rows"]
    ]
    if len(again) >= max(2, len(batches) // 3) and len(again) < len(batches) - 1:
        message = f"on rank {rank}, {len(again)} of {len(batches)} batches repeat the batch before them"
        advice = (
            "Each worker of a DataLoader must take its own part of an iterable data set, or its own seed."
        )
        yield Finding(again[0]["update"], "data", message, advice, [], "same_rows", True)
