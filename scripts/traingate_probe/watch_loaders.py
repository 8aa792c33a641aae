"""Every DataLoader's iterator, with or without workers."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from traingate_probe import private
from traingate_probe.loaders import EPOCH, MOST_ASKED
from traingate_probe.patching import guarded, replace
from traingate_probe.probe import Probe


class LoaderWatch:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe

    def attach(self) -> None:
        methods: list[Any] = [self._make, self._reset, self._index, self._next]
        for name, method in zip(private.ITERATOR_METHODS, methods):
            replace(private.LoaderIterator, name, method)

    def _make(self, original: Any, iterator: Any, loader: Any) -> None:
        with self._fetching():
            original(iterator, loader)
        self._begin(iterator, loader)
        for observer in self.probe.observers:
            setattr(iterator, private.COLLATE, observer.collate_with(getattr(iterator, private.COLLATE)))

    def _reset(self, original: Any, iterator: Any, loader: Any, *arguments: Any, **keywords: Any) -> None:
        """With persistent workers, one iterator serves every epoch."""
        self._begin(iterator, loader)
        with self._fetching():
            original(iterator, loader, *arguments, **keywords)

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before, self.probe.fetching = self.probe.fetching, True
        try:
            yield
        finally:
            self.probe.fetching = before

    @guarded
    def _begin(self, iterator: Any, loader: Any) -> None:
        setattr(iterator, EPOCH, self.probe.loaders.begin(loader, iterator))

    def _index(self, original: Any, iterator: Any) -> Any:
        indices = original(iterator)
        if epoch := getattr(iterator, EPOCH, None):
            epoch.indices.append(indices)
            epoch.asked += [indices] * (len(epoch.asked) < MOST_ASKED)
        return indices

    def _next(self, original: Any, iterator: Any) -> Any:
        with self._fetching():
            try:
                batch = original(iterator)
            except StopIteration:
                self._fetched(iterator, None, True)
                raise
            for observer in reversed(self.probe.observers):
                batch = observer.unwrap(batch)
            return (self._fetched(iterator, batch, False) or [batch])[0]

    @guarded
    def _fetched(self, iterator: Any, batch: Any, ended: bool) -> list[Any]:
        epoch = getattr(iterator, EPOCH)
        fetch = self.probe.loaders.fetched(epoch, batch, ended)
        for observer in self.probe.observers:
            batch = observer.fetched(epoch, fetch, batch, getattr(iterator, private.COLLATE))
        return [batch]
