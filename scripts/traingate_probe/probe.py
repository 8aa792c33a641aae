"""The course of training as the probe follows it: micro-batches make a step, and steps make an update."""

from __future__ import annotations

import os
import socket
import sys
import time
import weakref
from typing import Any

import torch

from traingate_probe import optimizers, private
from traingate_probe.entry import leave
from traingate_probe.fingerprints import Table
from traingate_probe.generators import generator_states
from traingate_probe.journal import OVERTIME, Journal, leave_note
from traingate_probe.loaders import Loaders
from traingate_probe.micro_batches import MicroBatch
from traingate_probe.models import Models, has_batch_statistics
from traingate_probe.observer import Observer
from traingate_probe.options import Options
from traingate_probe.patching import guarded
from traingate_probe.watchdog import Watchdog, rank_and_world

_MOST_PASSES = 2000  # with no step; then the trainer updates its weights in some other way
_FIRST_UPDATES = 3  # in which the weights are also taken as the optimizer leaves them
_WAIT_FOR_PEERS = 30.0  # seconds


class Probe:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.observers: list[Observer] = []
        self.modules: Any = None  # the ModuleWatch
        self.fetching = False  # inside a DataLoader
        self.stepping = False  # inside an optimizer's step, with its gradients final
        self.loudness = 1.0  # by which every loss is multiplied in backward
        self.is_done = False  # then the trainer is ended when it next goes on
        self.models, self.loaders = Models(), Loaders()
        self.watchdog = Watchdog(options.folder)
        self.optimizers: Any = weakref.WeakValueDictionary()  # in order of making
        self.current = MicroBatch(self.models)
        self.passes: list[MicroBatch] = []  # whole ones, since the last step
        self.notes: dict[str, Any] = {}  # for the next step's record
        self.reduced = Table()  # gradients as they were before clipping
        self.update = 0
        self.rank, self.world = 0, 1
        self._journal: Journal | None = None
        self._begun = False  # whether training has gone on since the last step
        self._identities: list[tuple[Any, set[int]]] = []  # an optimizer, weakly, and its tensors
        self._stepped: list[set[int]] = [set()]  # the optimizers of each update
        self._just_stepped: set[int] = set()  # tensors, since training last went on
        self._has_told_state: set[int] = set()  # optimizers
        self._untold_states: dict[int, Any] = {}  # those, weakly, whose last step's record has no state
        self._is_later_stage = False
        self._process = 0

    @property
    def journal(self) -> Journal:
        """Opened late: only now is the rank known, and that this process is one that trains."""
        if self._journal is None:
            self.rank, self.world, joined = rank_and_world()
            start = {"world": self.world, "joined": joined, "torch": str(torch.__version__)}
            start.update(
                host=os.environ.get("SLURMD_NODENAME") or socket.gethostname(), device=self.models.device()
            )
            self._journal = Journal(self.options.folder, self.rank, {**start, "steps": self.options.steps})
            self._process = os.getpid()
            self.watchdog.start()
        return self._journal

    @property
    def is_between_updates(self) -> bool:
        """Whether all optimizers that stepped in the update before have stepped in this one."""
        return self.update > 1 and self._stepped[-1] >= self._stepped[-2]

    def note(self, key: str, item: Any) -> None:
        if item not in self.notes.setdefault(key, []):
            self.notes[key].append(item)

    def go_on(self, model: Any = None, look_again: bool = False) -> None:
        """At a forward or backward call that trains. Weights are taken now, as they are used."""
        if not self._begun:
            self._tell_weights()
            if self.is_done or (self.update == self.options.steps and self.is_between_updates):
                self.stop("done")
            for optimizer in list(self.optimizers.values()):
                self.models.follow_optimized(optimizers.parameters_of(optimizer))
        if model is not None and (look_again or not self._begun or model not in self.models.trained):
            self.models.follow(model)
        if not self._begun and self.models.parameters:
            self._begun = True
            self.journal  # noqa: B018
            for observer in self.observers:
                observer.begin_step()
            self.notes["generator"] = generator_states()
            if not self.update:
                self.notes["batch_statistics"] = any(map(has_batch_statistics, self.models.trained))
        self._tell_tensors()

    def wait_for_a_stage(self) -> None:
        """A pipeline's later stage begins an update by receiving. At the end, nothing is sent."""
        if not self._begun and not self.update:
            self._is_later_stage = True
        elif not self._begun and self._is_later_stage:
            self.go_on()

    def _tell_tensors(self) -> None:
        if told := self.models.untold:
            self.models.untold = []
            weights = self.models.weights(tensor["number"] for tensor in told)
            self.journal.write("tensors", tensors=told, weights=weights)

    def _tell_weights(self) -> None:
        if self._just_stepped:
            self._just_stepped = set()
            self.journal.write_with_the_next("weights", weights=self.models.trainable_weights())

    def end_pass(self) -> None:
        self.passes.append(self.current)
        self.current, self.reduced = MicroBatch(self.models), Table()
        for observer in self.observers:
            observer.end_backward()
        if len(self.passes) >= _MOST_PASSES and (self.options.steps or self.options.role):
            self.stop(f"it called backward {_MOST_PASSES} times with no step of a torch.optim optimizer")

    def begin_step(self, optimizer: Any, skipped: bool = False) -> dict[str, Any]:
        """When the gradients are final. An update ends where an optimizer would step a second time."""
        held = optimizers.parameters_of(optimizer)
        self.models.follow_optimized(held)
        self._tell_tensors()
        numbers = self.models.numbers_of(held)
        identity = self._identity(optimizer, set(numbers))
        if not self.update or (self._begun and identity in self._stepped[-1]):
            if self.update == self.options.steps:
                self.stop("done")
            self.update += 1
            self._stepped = [self._stepped[-1], set()]
        self._stepped[-1].add(identity)
        self._untold_states.pop(identity, None)
        applied = self.models.gradients(numbers, Table(), getattr(optimizer, "grad_scale", None))
        nested = optimizers.with_inner(optimizer)
        step = {
            "update": self.update,
            "optimizer": identity,
            "kind": type(optimizer).__name__,
            "groups": optimizers.groups_of(optimizer, self.models),
            "again": sorted(self._just_stepped.intersection(applied.rows)),
            "counted": optimizers.steps_counted(nested),
            "reduced": self.reduced,
            "applied": applied,
            "skipped": skipped or getattr(optimizer, "found_inf", False),
        }
        if self.update == 1:
            step["restored"] = optimizers.state_of(nested, self.models)
        self._just_stepped.update(numbers)
        for observer in self.observers:
            observer.before_step(optimizer, step)
        return step

    def _identity(self, optimizer: Any, numbers: set[int]) -> int:
        """An optimizer that takes over another's tensors, after the first update, takes over its number."""
        known = list(enumerate(self._identities))
        same = [n for n, (other, _) in known if other() is optimizer]
        same += [n for n, (_, held) in known if held == numbers or (self.update > 1 and held & numbers)]
        identity = same[0] if same else len(known)
        self._identities[identity : identity + 1] = [(weakref.ref(optimizer), numbers)]
        return identity

    def end_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        step["fetches"] = self.loaders.take()
        if self.options.role == "main" and self.update <= _FIRST_UPDATES:
            step["left"] = self.models.weights(self._just_stepped)
        for observer in self.observers:
            observer.after_step(optimizer, step)
        self.journal.write(
            "step",
            **step,
            **self.notes,
            passes=self.passes,
            state=self._state_after_step(optimizer, step["optimizer"]),
            collectives=private.count_collectives(),
        )
        self.passes, self.notes, self._begun = [], {}, False
        self.watchdog.updates = self.update
        if self.options.role and self.rank == 0:  # So `silence` does not end a trainer that prints little.
            print(f"traingate probe: update {self.update}", file=sys.stderr, flush=True)

    def _state_after_step(self, optimizer: Any, identity: int) -> dict[str, Table]:
        """A weekly run soon leaves it out, since a wrong state shows in the weights of the next step."""
        if not self.options.role and self.update > _FIRST_UPDATES and identity in self._has_told_state:
            self._untold_states[identity] = weakref.ref(optimizer)
            return {}
        if state := optimizers.state_of(optimizers.with_inner(optimizer), self.models):
            self._has_told_state.add(identity)
        return state

    @guarded
    def tell_states(self) -> None:
        """Those that were left out, for a checkpoint or the end."""
        untold, self._untold_states = self._untold_states, {}
        for identity, held in untold.items():
            if (optimizer := held()) is not None:
                state = optimizers.state_of(optimizers.with_inner(optimizer), self.models)
                self.journal.write_with_the_next("state", optimizer=identity, state=state)

    def finish(self, why: str) -> None:
        if self._journal and self._process == os.getpid():
            self._process = 0
            self._tell_weights()
            self.tell_states()
            for observer in self.observers:
                observer.finish()
            unfinished = [*self.passes[-3:], self.current]
            self.journal.end(why, passes=unfinished)

    def stop(self, why: str) -> None:
        self.finish(why)
        if why != "done" or not any(observer.prolongs() for observer in self.observers):
            self.leave()
        self._journal = Journal(os.path.join(self.options.folder, OVERTIME), self.rank, {"world": self.world})

    def leave(self) -> None:
        """Ranks meet through files. One that left early would break a collective that a peer is still in."""
        leave_note(self.options.folder, f"rank{self.rank}.done")
        deadline = time.monotonic() + _WAIT_FOR_PEERS
        while self.ranks_done() < self.world and time.monotonic() < deadline:
            time.sleep(0.01 * self.world)
        leave()

    def ranks_done(self) -> int:
        return sum(name.endswith(".done") for name in os.listdir(self.options.folder))
