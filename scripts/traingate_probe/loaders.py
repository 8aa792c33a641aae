"""Which batches a DataLoader handed out for training, as opposed to evaluation or a look at the data."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from typing import Any

from torch.utils.data import DistributedSampler, IterableDataset

from traingate_probe.rows import Rows, short_hash

EPOCH = "_traingate_epoch"  # an iterator's attribute
MOST_ASKED = 50_000  # batches
_MOST_GATHERED = 256  # batches that a model sees before their one backward


class Epoch:
    """One iteration over a loader."""

    def __init__(self, loader: int, about: dict[str, Any], iterator: Any) -> None:
        self.loader, self.about = loader, about
        self.iterator = weakref.ref(iterator)
        self.indices: deque[Any] = deque(maxlen=4096)  # Workers are sent theirs ahead of time.
        self.asked: list[Any] = []  # the indices of each batch so far
        self.needs_telling = False  # whether only set_epoch makes its sampler shuffle anew
        self.kind = ""  # of data set
        self.length: int | None = None  # in batches
        self.fetches, self.has_ended = 0, False
        self.number = 0  # among the loader's epochs of training, from 1
        self.evaluates = False
        self.gathers = False  # It looks like an evaluation, but backward may yet follow, as in open_clip.
        self.position: tuple[int, int, int] | None = None  # the counts of calls at the last fetch

    @property
    def is_used_up(self) -> bool:
        return self.has_ended or self.fetches == self.length


def kind_of(loader: Any) -> str:
    return f"{type(loader.dataset).__name__} of {_length(loader.dataset)}"


class Loaders:
    def __init__(self) -> None:
        self.forwards = self.forwards_in_training_mode = self.backwards = 0
        self.fetches: list[tuple[Epoch, dict[str, Any]]] = []  # since the last step
        self._known: list[tuple[Any, Any]] = []  # a loader, weakly, and its data set's type and size
        self._epochs: dict[int, int] = {}
        self.reads_other_rows = False  # whether the latest batch is of a loader that nothing trains on
        self.training: dict[int, Epoch] = {}  # by loader, the latest that was trained on

    def begin(self, loader: Any, iterator: Any) -> Epoch:
        size = _length(loader.dataset)
        about = {"shuffles": _shuffles(loader), "size": size}
        about["listed"] = loader.batch_sampler is not None  # so collating gets a list of rows
        epoch = Epoch(self._number(loader, (type(loader.dataset), size)), about, iterator)
        epoch.kind = kind_of(loader)
        epoch.needs_telling = type(getattr(loader.batch_sampler, "sampler", None)) is DistributedSampler
        epoch.length = None if isinstance(loader.dataset, IterableDataset) else _length(iterator)
        return epoch

    def _number(self, loader: Any, likeness: Any) -> int:
        """A loader that is made anew for each epoch keeps the number of the one that it replaces."""
        same = [n for n, (known, _) in enumerate(self._known) if known() is loader]
        same += [n for n, (known, like) in enumerate(self._known) if known() is None and like == likeness]
        number = same[0] if same else len(self._known)
        self._known[number : number + 1] = [(weakref.ref(loader), likeness)]
        return number

    def fetched(self, epoch: Epoch, batch: Any, ended: bool) -> dict[str, Any]:
        epoch.fetches, epoch.has_ended = epoch.fetches + (not ended), ended
        self.reads_other_rows = bool(self.training) and epoch.loader not in self.training
        if epoch.position and not epoch.number:
            forwards, in_training_mode, backwards = epoch.position
            if self.forwards > forwards and self.backwards == backwards:
                may_train = self.forwards_in_training_mode > in_training_mode and not self.reads_other_rows
                epoch.gathers = may_train and not ended and epoch.fetches <= _MOST_GATHERED
                epoch.evaluates |= not epoch.gathers
        epoch.position = self.forwards, self.forwards_in_training_mode, self.backwards
        fetch: dict[str, Any] = {"ended": ended}
        if epoch.evaluates:
            self.fetches = [pair for pair in self.fetches if pair[0] is not epoch]
            return fetch
        if not ended:
            indices = epoch.indices.popleft() if epoch.indices else None
            numbered = isinstance(indices, list) and None not in indices
            fetch["indices"] = short_hash(repr(indices).encode()) if numbered else None
            fetch["batch"] = Rows(batch)
            fetch["threaded"] = threading.current_thread() is not threading.main_thread()
        self.fetches.append((epoch, fetch))
        return fetch

    def on_backward(self) -> None:
        self.backwards, self.reads_other_rows = self.backwards + 1, False
        latest = {epoch.loader: epoch for epoch, _ in self.fetches}
        # An iterator that is gone served a mere look at the data, unless there is no other.
        alive = [epoch for epoch in latest.values() if epoch.number or epoch.iterator() is not None]
        for epoch in alive or [epoch for epoch, _ in self.fetches[-1:] if not epoch.gathers]:
            self.training[epoch.loader] = epoch
            if not epoch.number:
                epoch.number = self._epochs[epoch.loader] = self._epochs.get(epoch.loader, 0) + 1

    def take(self) -> list[dict[str, Any]]:
        """The training fetches since the last step."""
        fetches, self.fetches = self.fetches, []
        return [
            {"loader": e.loader, "epoch": e.number, **e.about, **fetch} for e, fetch in fetches if e.number
        ]


def _length(dataset: Any) -> int | None:
    try:
        return len(dataset)
    except (TypeError, NotImplementedError):
        return None


def _shuffles(holder: Any, depth: int = 0) -> bool:
    """Whether a sampler was asked to, however many others wrap it."""
    if depth and isinstance(getattr(holder, "shuffle", None), bool):
        return bool(holder.shuffle)
    if depth and "Random" in type(holder).__name__:
        return True
    inner = [getattr(holder, name, None) for name in ("batch_sampler", "sampler")]
    return depth < 4 and any(_shuffles(sampler, depth + 1) for sampler in inner if sampler is not None)
