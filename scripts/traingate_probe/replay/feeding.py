"""Which fetched batches each step of the recorded run trained on, and making one batch of them."""

from __future__ import annotations

from typing import Any

from traingate_probe.replay import plain

Journal = list[dict[str, Any]]


def steps_in(records: Journal) -> Journal:
    return [record for record in records if record["record"] == "step"]


def uses_loader(journals: list[Journal]) -> bool:
    """Not if the batches were all fetched beforehand, or by another thread, whose timing is its own."""
    steps = steps_in(journals[0])
    fetches = [fetch for step in steps for fetch in step["fetches"]]
    steady = len(steps) < 3 or sum(bool(step["fetches"]) for step in steps) > 1
    return bool(fetches) and steady and not any(fetch.get("threaded") for fetch in fetches)


def loaders_in(steps: Journal) -> list[int]:
    return sorted({fetch["loader"] for step in steps for fetch in step["fetches"]})


def lookahead(steps: Journal, loader: int) -> int:
    """How many batches the trainer fetches before it needs them: what its first step fetched extra."""
    groups = [(step, [f for f in step["fetches"] if f["loader"] == loader]) for step in steps]
    groups = [(step, group) for step, group in groups if group]
    within = [
        len(group)
        for (_, before), (_, group) in zip(groups, groups[1:])
        if all(fetch["epoch"] == before[-1]["epoch"] and not fetch["ended"] for fetch in group)
    ]
    step, first = groups[0]
    return max(0, sum(not fetch["ended"] for fetch in first) - max(within, default=len(step["passes"])))


def batches_by_step(steps: Journal, loader: int) -> dict[int, list[tuple[int, int]]]:
    """Each batch as the step in which it was fetched, and its place among that step's fetches."""
    fetches = [
        (index, place, fetch["ended"])
        for index, step in enumerate(steps)
        for place, fetch in enumerate(step["fetches"])
        if fetch["loader"] == loader
    ]
    used: dict[int, list[tuple[int, int]]] = {}
    for (index, place, ended), (later, _, _) in zip(fetches, fetches[lookahead(steps, loader) :]):
        if not ended:
            used.setdefault(later, []).append((index, place))
    return used


def distinct(ranks: list[list[Any]]) -> list[Any]:
    """The pieces of all ranks. Ranks that share a model's layers were fed alike, and count once."""
    kept: list[list[Any]] = []
    for pieces in ranks:
        if not any(plain.same(pieces, other) for other in kept):
            kept.append(pieces)
    return [piece for pieces in kept for piece in pieces]


def one_batch(pieces: list[Any], collate: Any) -> Any:
    """Collated anew, which pads to one length, if collating gives again what it gave; else joined."""
    if None in pieces:
        raise plain.Unfit("a batch could not be recorded")
    if all(_collates_again(piece, collate) for piece in pieces):
        return plain.encode(collate([row for piece in pieces for row in plain.decode(piece["rows"])]))
    return plain.join([piece["batch"] for piece in pieces], [piece["size"] for piece in pieces])


def _collates_again(piece: dict[str, Any], collate: Any) -> bool:
    rows = piece["rows"]
    # A data set that makes whole batches itself hands over one batch, not a list of rows.
    if not piece["listed"] or not isinstance(rows, tuple) or rows[0] != "items":
        return False
    return plain.same(plain.encode(collate(plain.decode(rows))), piece["batch"])
