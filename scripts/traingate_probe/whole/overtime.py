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

from traingate_probe import private
from traingate_probe.entry import leave
from traingate_probe.journal import OVERTIME, read_journals
from traingate_probe.loaders import EPOCH
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.whole import frameworks
from traingate_probe.whole.checkpoints import Checkpoints
from traingate_probe.whole.evaluations import EVALUATED, Evaluations, recorded_evaluations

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

    def prolongs(self) -> bool:
        probe = self.probe
        if self.options.given.get("in_place"):  # What it then saves would pass for a whole epoch's work.
            return False
        if self.is_on or self.evaluations.is_done or not self._has_a_chance():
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
            is_over = os.path.exists(os.path.join(probe.options.folder, EVALUATED))
            return not is_over and bool(probe.loaders.training.values()) and not frameworks.never_evaluates()
        main = self.options.folder_of("main")
        seen, ranks = recorded_evaluations(main)[0], len(read_journals(main))
        self._cuts = seen["ends_epoch"] or os.path.exists(os.path.join(main, OVERTIME))
        self._last += seen["update"] * ranks
        self._seconds *= ranks
        return True

    def begin_step(self) -> None:
        self._first_step, self._training = self._first_step or time.monotonic(), True
        if self.is_on:
            if self.evaluations.is_done or self.probe.update >= self._last:
                self._end()
            self._is_hurried = self._cuts and frameworks.hurry_to_evaluation()
            self.probe.journal.write("overtime", update=self.probe.update)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self._training, self._made = False, self.probe.update

    def _next(self, original: Any, iterator: Any) -> Any:
        epoch = getattr(iterator, EPOCH, None)
        if self._cuts and epoch and epoch.loader in self.probe.loaders.training:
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
