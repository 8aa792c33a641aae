"""After the audited updates, the trainer is hurried to its first evaluation: its epochs end after one update.

The journal is whole by then. So whatever happens here, the trainer ends well, and soon.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.entry import leave
from traingate_probe.journal import OVERTIME, read_journals
from traingate_probe.loaders import EPOCH
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.whole import frameworks
from traingate_probe.whole.checkpoints import Checkpoints
from traingate_probe.whole.evaluations import EVALUATED, Evaluations, recorded_evaluations
from traingate_probe.whole.samplers import as_numbers

_UPDATES = 6  # Some trainers evaluate only every few epochs.
_READINGS = 50  # of a loader. More, and the trainer is asking an ended one again and again.
_SECONDS = 30.0  # for each rank of the audited run, beyond the time of the updates


class Overtime(Observer):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.evaluations = next(one for one in probe.observers if isinstance(one, Evaluations))
        self.is_on = False
        self._cuts = True  # whether epochs end early
        self._last, self._seconds = 0, _SECONDS
        self._began: dict[Any, int] = {}  # each epoch's first update
        self._training = self._is_hurried = False
        self._first_step, self._made = 0.0, 0
        self._first: dict[int, Any] = {}  # by loader, the epoch whose successor's order is yet to be seen
        self._latest: Any = None  # of the epochs that began here
        self._was_told = False  # whether a sampler was ever told its epoch
        replace(torch.utils.data.DistributedSampler, "set_epoch", self._set_epoch)

    def _set_epoch(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        self._was_told = True
        return original(*arguments, **keywords)

    def prolongs(self) -> bool:
        probe = self.probe
        if self.options.given.get("in_place"):  # What it then saves would pass for a whole epoch's work.
            return False
        if self.is_on or not self._has_a_chance():
            return False
        self.is_on, probe.is_done, self.options.steps = True, False, None
        probe.observers = [
            one for one in probe.observers if isinstance(one, (Checkpoints, Evaluations, Overtime))
        ]
        probe.modules.pause_mode()
        probe.modules.mode = None
        self._began = dict.fromkeys(probe.loaders.training.values(), probe.update - 1)
        each = (time.monotonic() - self._first_step) / probe.update
        deadline = time.monotonic() + self._seconds + 2 * each * (self._last - probe.update)
        self._process = os.getpid()
        sys.excepthook = lambda *_: self._end()
        atexit.register(self._end)
        sys.addaudithook(self._keep_off_the_network)
        replace(private.LoaderIterator, "__next__", self._next)
        threading.Thread(target=self._watch, args=(deadline,), daemon=True).start()
        return True

    def _has_a_chance(self) -> bool:
        probe = self.probe
        self._last = probe.update + _UPDATES
        if self.evaluations.task == "record":
            epochs = probe.loaders.training.values()
            self._first = {e.loader: e for e in epochs if e.number == 1 and e.about["shuffles"] and e.asked}
            self.evaluations.is_done |= os.path.exists(os.path.join(probe.options.folder, EVALUATED))
            self.evaluations.is_done |= not epochs or frameworks.never_evaluates()
        if self.evaluations.is_done or self.evaluations.task == "record":
            return not self._is_over()
        main = self.options.folder_of("main")
        seen, ranks = recorded_evaluations(main)[0], len(read_journals(main))
        self._cuts = seen["ends_epoch"] or os.path.exists(os.path.join(main, OVERTIME))
        self._last += seen["update"] * ranks
        self._seconds *= ranks
        return True

    def _is_over(self) -> bool:
        is_suspect = not self._was_told and any(epoch.needs_telling for epoch in self._first.values())
        return self.evaluations.is_done and not is_suspect

    def _tell_order(self) -> None:
        epoch = self._latest
        if epoch and epoch.asked and not epoch.evaluates and (first := self._first.pop(epoch.loader, None)):
            batches = [as_numbers(one.asked[0]) for one in (first, epoch)]
            is_stuck = epoch.needs_telling and not self._was_told
            self.probe.journal.write("order", update=self.probe.update + 1, batches=batches, untold=is_stuck)

    def begin_step(self) -> None:
        self._first_step, self._training = self._first_step or time.monotonic(), True
        if self.is_on:
            self._tell_order()
            if self._is_over() or self.probe.update >= self._last:
                self._end()
            self._is_hurried = self._cuts and frameworks.hurry_to_evaluation()
            self.probe.journal.write("overtime", update=self.probe.update)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self._training, self._made = False, self.probe.update

    def _next(self, original: Any, iterator: Any) -> Any:
        epoch = getattr(iterator, EPOCH, None)
        if self._cuts and epoch and epoch.loader in self.probe.loaders.training:
            self._latest = self._latest if epoch in self._began else epoch
            has_trained = self._began.setdefault(epoch, self.probe.update) < self.probe.update
            if len(self._began) > _READINGS:
                self._end()
            if self._is_hurried and epoch.evaluates:
                frameworks.hurry_to_evaluation()
            elif not self._is_hurried and (epoch.evaluates or (has_trained and not self._training)):
                raise StopIteration
        return original(iterator)

    def _keep_off_the_network(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A trainer that believes itself finished may publish its model."""
        is_remote = event == "socket.connect" and isinstance(arguments[1], tuple)
        if is_remote and threading.current_thread() is threading.main_thread():
            self._end()

    def _watch(self, deadline: float) -> None:
        """A rank that does not evaluate goes on training, and waits for peers that have left."""
        stuck = None
        while time.monotonic() < deadline:
            time.sleep(0.25)
            now = self._made if self._training and self.probe.ranks_done() else None
            if now is not None and now == stuck and self._has_passed(now):
                break
            stuck = now
        else:
            leave()
        self.probe.leave()

    def _has_passed(self, update: int) -> bool:
        return all(record["update"] <= update for record in recorded_evaluations(self.options.folder))

    def _end(self) -> None:
        if os.getpid() == self._process:
            for observer in self.probe.observers:
                guarded(observer.finish)()
            self.probe.leave()
