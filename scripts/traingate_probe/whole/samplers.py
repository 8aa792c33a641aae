"""The rows of a whole epoch, however long. A forked child reads the sampler out, so ours stays as it is."""

from __future__ import annotations

import itertools
import json
import os
import signal
import tempfile
import warnings
from contextlib import suppress
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.observer import Observer

_KEPT = 10_000  # of a larger data set, an even sample of its rows
_MOST_LISTINGS = 4
_SECONDS = 10


def as_numbers(indices: Any) -> list[int] | None:
    """One batch's. None for an iterable data set, or where rows have keys of another kind."""
    try:
        return [index.__index__() for index in (indices if isinstance(indices, list) else [indices])]
    except (AttributeError, TypeError):
        return None


class Samplers(Observer):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._listed: set[tuple[int, int]] = set()  # loaders and their epochs
        self._children: list[tuple[int, Any, dict[str, Any]]] = []

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        for epoch in self.probe.loaders.training.values():
            key, iterator = (epoch.loader, epoch.number), epoch.iterator()
            is_new = key not in self._listed and epoch.number <= 2 and len(self._listed) < _MOST_LISTINGS
            if is_new and epoch.about["size"] and epoch.asked and as_numbers(epoch.asked[0]):
                self._listed.add(key)
                self._list(epoch, iterator)

    def _list(self, epoch: Any, iterator: Any) -> None:
        about = {"loader": epoch.loader, "epoch": epoch.number, "update": self.probe.update, **epoch.about}
        if iterator is None and not epoch.is_used_up:
            return
        if epoch.is_used_up:
            self.probe.journal.write("epoch", **about, **_listing(iter(epoch.asked), epoch.about["size"]))
            return
        file = tempfile.TemporaryFile("w+")  # noqa: SIM115
        with warnings.catch_warnings(), suppress(OSError):
            warnings.simplefilter("ignore")
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(_SECONDS)
                    torch.set_num_threads(1)
                    batches = itertools.chain(epoch.asked, private.indices_to_come(iterator))
                    json.dump(_listing(batches, epoch.about["size"]), file)
                    file.flush()
                finally:
                    os._exit(0)
            self._children.append((child, file, about))

    def finish(self) -> None:
        while self._children:
            child, file, about = self._children.pop(0)
            with file, suppress(ValueError):  # The sampler failed, or took too long.
                with suppress(ChildProcessError):
                    os.waitpid(child, 0)
                file.seek(0)
                self.probe.journal.write("epoch", **about, **json.load(file))


def _listing(batches: Any, size: int) -> dict[str, Any]:
    stride = -(-size // _KEPT) | 1  # odd, so that it falls on the shards of all ranks
    count = largest = 0
    kept: list[int] = []
    for batch in batches:
        rows = as_numbers(batch) or []
        count, largest = count + len(rows), max(largest, len(rows))
        kept += [row for row in rows if row % stride == 0]
        if count > 4 * size + 4 * largest or not rows:
            return {"rows": None}  # It has no end.
    return {"count": count, "batch": largest, "stride": stride, "rows": kept}
