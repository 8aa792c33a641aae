"""What no gradient shows: casts that outlive an update, buffers, schedules, and the noise that is drawn."""

from __future__ import annotations

import threading
import weakref
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import fingerprint, raw
from traingate_probe.generators import call_site
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.rows import is_plain, short_hash, tensors_in
from traingate_probe.whole import frameworks
from traingate_probe.whole.lasting import saved_buffers

_FIRST_UPDATES = 4  # Each of these faults shows at once, so later updates are spared the cost.
_MOST_BUFFERS, _MOST_DRAWS, _HASHED = 256, 32, 256
_GAUSSIAN = ((torch, "randn"), (torch, "randn_like"), (torch, "normal"), (torch.Tensor, "normal_"))
_MARK = "traingate step"


class Casts(Observer):
    """autocast keeps each weight's cast until its outermost block ends, and with it the cast's node."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._stepped: dict[int, int] = {}  # how often, by the tensor's number
        self._looked = False  # since the last step

    def begin_backward(self, losses: Any) -> None:
        if self._looked or self.probe.update >= _FIRST_UPDATES:
            return
        self._looked, stale = True, set()
        nodes = [loss.grad_fn for loss in tensors_in(losses) if loss.grad_fn is not None]
        seen = set(nodes)
        while nodes:
            node = nodes.pop()
            sources = {source for source, _ in node.next_functions if source is not None}
            if node.name() == "ToCopyBackward0":
                weights = [source.variable for source in sources if hasattr(source, "variable")]
                for number in self.probe.models.numbers_of(weights):
                    steps = self._stepped.get(number, 0)
                    if node.metadata.setdefault(_MARK, steps) != steps:
                        stale.add(number)
            nodes += sources - seen
            seen |= sources
        names = [self.probe.models.names[number] for number in sorted(stale)]
        self.probe.journal.write("casts", update=self.probe.update + 1, stale=names)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self._looked = False
        if self.probe.update < _FIRST_UPDATES:
            for group in optimizer.param_groups:
                for number in self.probe.models.numbers_of(group["params"]):
                    self._stepped[number] = self._stepped.get(number, 0) + 1


class Buffers(Observer):
    """Those that a checkpoint holds. Running statistics, as of batch normalisation, are each rank's own."""

    def begin_step(self) -> None:
        if self.probe.world == 1 or self.probe.update > _FIRST_UPDATES:
            return
        held = [
            (name, buffer)
            for model in self.probe.models.trained
            for name, module, buffer in saved_buffers(model)
            if is_plain(buffer) and not _keeps_statistics(module)
        ][:_MOST_BUFFERS]
        values = {f"{name} {list(buffer.shape)}": fingerprint(name, buffer)[0] for name, buffer in held}
        self.probe.journal.write("buffers", update=self.probe.update, values=values)


class Schedules(Observer):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._made: list[Any] = []  # weakly
        replace(torch.optim.lr_scheduler.LRScheduler, "__init__", self._make)

    def _make(self, original: Any, schedule: Any, *arguments: Any, **keywords: Any) -> None:
        self._made.append(weakref.ref(schedule))
        original(schedule, *arguments, **keywords)

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if self._made and self.probe.update <= 2 * _FIRST_UPDATES:
            positions = [[type(made()).__name__, getattr(made(), "last_epoch", None)] for made in self._made]
            by_rank = frameworks.steps_schedules_by_rank()
            self.probe.journal.write("schedules", update=self.probe.update, at=positions, by_rank=by_rank)


class Draws(Observer):
    """Gaussian draws only. Masks, as of dropout or stochastic depth, are often alike on all ranks."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._draws: list[dict[str, Any]] = []
        for owner, name in _GAUSSIAN:
            replace(owner, name, self._draw)

    def _draw(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        value = original(*arguments, **keywords)
        if not private.is_compiling() and self.probe.optimizers and self.probe.update < _FIRST_UPDATES:
            self._note(value)
        return value

    @guarded
    def _note(self, value: Any) -> None:
        if threading.current_thread() is not threading.main_thread() or private.is_transforming():
            return
        paused = self.probe.modules.pause_mode()
        if is_plain(value) and value.dim() and value.numel() > 1 and not self.probe.fetching:
            first = value.data.reshape(-1)[:_HASHED].clone()
            draw = {"site": call_site(), "shape": list(value.shape), "hash": lambda: short_hash(raw(first))}
            self._draws = [*self._draws[1 - _MOST_DRAWS :], draw]
        self.probe.modules.resume_mode(paused)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if self._draws:
            self.probe.journal.write("noise", update=self.probe.update, draws=self._draws)
            self._draws = []


def _keeps_statistics(module: Any) -> bool:
    names = [name for name, _ in module.named_buffers(recurse=False)]
    return type(module).__module__.startswith("torch.ao.") or any("running_" in name for name in names)
