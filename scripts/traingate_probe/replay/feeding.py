"""Which fetched batches each step of the recorded run trained on, and making one batch of them."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any

from traingate_probe.options import Options
from traingate_probe.replay import encoding
from traingate_probe.replay.dealing import dealt
from traingate_probe.rows import tensors_in

Journal = list[dict[str, Any]]


class Feeder:
    """Gives the reference's loaders the recorded batches."""

    def __init__(self, ranks: list[Journal], steps: int, fed: Any, options: Options) -> None:
        self.steps, self.fed, self.options = steps, fed, options
        self.loaders = loaders_in(ranks[0])
        self.ahead = {loader: lookahead(ranks[0], loader) for loader in self.loaders}
        self.used = [[batches_by_step(own, loader) for loader in loaders_in(own)] for own in ranks]
        self.usual = len(ranks[0][0]["passes"])
        self.served: Counter[tuple[int, int]] = Counter()  # by loader and step
        self._epochs: dict[int, Any] = {}  # by loader: the latest, and what had been served before it
        self._whole: dict[int, tuple[int, Any]] = {}  # by loader: a step, and its batch

    def guessed_rightly(self, micro_batches: int) -> bool:
        """What is fetched ahead must be dealt before it is known how many batches an update takes."""
        return not any(self.ahead.values()) or micro_batches == (self.options.accumulates or self.usual)

    def serve(self, epoch: Any, now: int, own: Any, collate: Any) -> Any:
        if (loader := epoch.loader) not in self.loaders:
            return own
        last, before = self._epochs.get(loader, (None, None))
        if last is not epoch:
            if last and not last.number:  # It was a look at the data or an evaluation, and used up no rows.
                self.served.update({k: before[k] - n for k, n in self.served.items() if k[0] == loader})
            self._epochs[loader] = epoch, self.served.copy()
        place = self.loaders.index(loader)
        for step in sorted(step for step in self.used[0][place] if now <= step < self.steps):
            ranks = self._pieces(place, step)
            if not self.ahead[loader] or self.served[loader, step] < self._quota(place, ranks):
                pieces = dealt(self.options.dealing, ranks, self.served[loader, step])
                self.served[loader, step] += 1
                if self.options.dealing != "whole" or self._whole.get(loader, (None,))[0] != step:
                    self._whole[loader] = step, one_batch(pieces, collate)
                device = next((tensor.device for tensor in tensors_in(own)), "cpu")
                return encoding.decode(self._whole[loader][1], device)
        return own

    def _pieces(self, place: int, step: int) -> list[list[Any]]:
        return distinct(
            [
                [self.fed(index)[rank]["fetches"][at] for index, at in used[place].get(step, [])]
                for rank, used in enumerate(self.used)
                if place < len(used)
            ]
        )

    def _quota(self, place: int, ranks: list[list[Any]]) -> int:
        most = max(map(len, self.used[0][place].values()))
        each = max(1, most * (self.options.accumulates or self.usual) // max(self.usual, 1))
        return each * -(-sum(map(len, ranks)) // each) if self.options.dealing == "apart" else each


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


def distinct(ranks: list[list[Any]]) -> list[list[Any]]:
    """Ranks that share a model's layers were fed alike, and count once."""
    kept: list[list[Any]] = []
    for pieces in ranks:
        if not any(encoding.same(pieces, other) for other in kept):
            kept.append(pieces)
    return kept


def one_batch(pieces: list[Any], collate: Any) -> Any:
    """Collated anew, which pads to one length, if collating gives again what it gave; else joined."""
    if not pieces or None in pieces:
        raise encoding.Unfit("a batch could not be recorded")
    if len(pieces) == 1:
        return pieces[0]["batch"]
    if all(_collates_again(piece, collate) for piece in pieces):
        return encoding.encode(collate([row for piece in pieces for row in encoding.decode(piece["rows"])]))
    return encoding.join([piece["batch"] for piece in pieces], [piece["size"] for piece in pieces])


def _collates_again(piece: dict[str, Any], collate: Any) -> bool:
    rows = piece["rows"]
    # A data set that makes whole batches itself hands over one batch, not a list of rows.
    if not piece["listed"] or not isinstance(rows, tuple) or rows[0] != "items":
        return False
    batch = collate(encoding.decode(rows))
    if encoding.same(encoding.encode(batch), piece["batch"]):
        return True
    # On its way from a worker a batch is pickled, and may lose attributes, as in a deep copy.
    return encoding.same(encoding.encode(copy.deepcopy(batch)), piece["batch"])
