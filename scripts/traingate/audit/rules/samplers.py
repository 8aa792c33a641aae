"""Over all ranks, an epoch holds the rows that one process reads in it. The samplers tell."""

from collections import Counter
from typing import Any

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling

TITLE = "Each epoch holds all rows"
_ROUNDED = 0.02  # Samplers that group rows by length drop or pad each group.
_ADVICE = "Shuffle with the same seed on every rank, and give each its own part of that order, once."
Listing = dict[str, Any]


def judge(audit: Audit) -> Ruling:
    ranks = audit.main.ranks
    if len(ranks) == 1 or not ranks[0].records.get("epoch", []):
        why = "the trainer uses no DataLoader with numbered rows"
        return Ruling(left_out=[f"the rows of a whole epoch: {why}"] * (len(ranks) > 1))
    alone = audit.alone.ranks[0].records.get("epoch", []) if audit.alone else []
    ruling = Ruling()
    for first in ranks[0].records.get("epoch", []):
        listings = [
            one
            for rank in ranks
            for one in rank.records.get("epoch", [])
            if (one["loader"], one["epoch"]) == (first["loader"], first["epoch"])
        ]
        own = next((one for one in alone if one["size"] == first["size"]), None)
        if why := _why_not(listings, len(ranks), own):
            ruling.left_out = [f"the rows of a whole epoch: {why}"]
            continue
        ruling.compared = "over all ranks, an epoch holds the rows that one process reads in it"
        passes = len(audit.main.steps[0].ranks[0].micro_batches)
        if words := _fault(listings, passes):
            message = f"in epoch {first['epoch']}, {words}"
            ruling.findings.append(Finding(first["update"], "data", message, _ADVICE, [], "same_rows", True))
    return ruling


def _why_not(listings: list[Listing], ranks: int, alone: Listing | None) -> str:
    if len(listings) < ranks or any(one["rows"] is None for one in listings):
        return "a rank has no sampler that could be read to its end"
    if alone is None or any(one["size"] != alone["size"] for one in listings):
        return "one process has no data set of the same size"
    rows, stride = alone["rows"] or [], alone.get("stride", 1)
    if len(set(rows)) < len(rows) or len(rows) * stride < (1 - _ROUNDED) * alone["size"] - alone.get(
        "batch", 0
    ):
        return "one process does not read each row once either"
    return ""


def _fault(listings: list[Listing], passes: int) -> str:
    """Evening out the shards either drops a few rows or repeats a few. It never does both."""
    shards = {tuple(one["rows"]) for one in listings}  # Ranks that share a model's layers read alike.
    size, stride = listings[0]["size"], listings[0]["stride"]
    counts = Counter(row for shard in shards for row in shard)
    missing = (len(range(0, size, stride)) - len(counts)) * stride
    repeated = (counts.total() - len(counts)) * stride
    few = _ROUNDED * size + len(shards) * listings[0]["batch"] * max(1, passes)
    if max(missing, repeated) <= few and min(missing, repeated) <= _ROUNDED * size:
        return ""
    about = "about " * (stride > 1)
    parts = [
        f"no rank reads {about}{missing} of the {size} rows" * (missing > 0),
        f"{about}{repeated} readings are of a row that was already read" * (repeated > 0),
    ]
    return ", and ".join(filter(None, parts)) + "; one process reads each row once"
