"""The reference: the trainer as one process, which makes the recorded updates again."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import Table
from traingate_probe.generators import restore_generators
from traingate_probe.journal import leave_note, read_journals
from traingate_probe.patching import replace
from traingate_probe.replay import encoding
from traingate_probe.replay.dealing import Carry, dealt
from traingate_probe.replay.feeding import Feeder
from traingate_probe.replay.streams import FREE_UPDATES, Streams, with_tensors
from traingate_probe.replay.weights import load_weights, saved_tensors, shake_weights

_ONLY_SPEED = ("fused", "foreach", "capturable", "differentiable")


class Replayer(Streams):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe, probe.options.source)
        journals = read_journals(self.options.folder_of(self.options.source), "tensors", "step")
        self.ranks = [[record for record in own if record["record"] == "step"] for own in journals]
        self.steps = min(sum("recorded" in step for step in steps) for steps in self.ranks)
        self.teams = self.options.teams or [[rank] for rank in range(len(journals))]
        self.settings = _settings_by_name(journals)
        by_operands = self.ranks[0][0]["operands"]
        self.feeder = None if by_operands else Feeder(self.ranks, self.steps, self.fed, self.options)
        self.part, self.held, self.unfit = 0, False, ""
        self._files: dict[int, list[Any]] = {}
        self._turns: Counter[tuple[int, str]] = Counter()  # by step and stream, in this update
        self._played: Counter[int] = Counter()  # micro-batches of a step's earlier parts
        self._carries: dict[int, Carry] = defaultdict(Carry)
        self._own_settings: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._copied, self._scale = False, 1.0
        self._shaken: set[str] = set()
        self._free: set[int] = set()  # updates that ran on weights of their own
        self.watch_operands(by_operands)
        replace(torch, "compile", _compile_nothing)

    def fed(self, step: int) -> list[Any]:
        if not self._files:  # From here on, a crash may be due to how the rows were dealt.
            leave_note(self.options.folder, "fed")
        if step not in self._files:
            paths = [self.path(f"fed.rank{rank}.pt", step) for rank in range(len(self.ranks))]
            self._files = {index: files for index, files in self._files.items() if index >= self.step - 2}
            self._files[step] = [encoding.read(path) for path in paths]
        return self._files[step]

    def _pieces(self, key: tuple[str, int]) -> list[Any]:
        files = self.fed(self.step)
        for name in (f"{key[0]} ahead", f"{key[0]} {key[1]}"):
            holders = [[files[rank]["streams"].get(name) for rank in team] for team in self.teams]
            if ranks := [next(filter(None, team)) for team in holders if any(team)]:
                self._turns[self.step, name] += 1
                return dealt(self.options.dealing, ranks, self._turns[self.step, name] - 1)
        return []

    def fetched(self, epoch: Any, fetch: dict[str, Any], batch: Any, collate: Any) -> Any:
        if not (self.active and self.feeder) or fetch["ended"] or epoch.evaluates:
            return batch
        try:
            return self.feeder.serve(epoch, self.step, batch, collate)
        except encoding.Unfit as error:
            self.unfit = str(error)
            return batch

    def enter_model(self, model: Any, inputs: Any) -> Any:
        if self.is_listening and len(states := self._pieces(self.key("generators"))) == 1:
            restore_generators(states[0])
        return super().enter_model(model, inputs)

    def exchange_weights(self, name: str, tensors: dict[str, Any]) -> None:
        loaded = load_weights(self.path(name), tensors)
        self._copied |= loaded and name.startswith(("model", "loose"))
        if self.options.shake and (loaded or name not in self._shaken):
            self._shaken.add(name)
            shake_weights(tensors, self.options.shake, str(self.step))

    def begin_step(self) -> None:
        self._copied = False
        super().begin_step()
        self.probe.notes["before"] = self.probe.models.trainable_weights()

    def draw(self, key: tuple[str, int], value: Any) -> Any:
        pieces = self._pieces(key)
        if not pieces or not isinstance(value, torch.Tensor):
            return encoding.decode(pieces[0]) if pieces and _shape(pieces[0]) == _shape(value) else None
        joined = _joined(pieces)
        if joined is not None and joined.shape == value.shape:
            return value.copy_(joined)
        is_batch = len(pieces) > 1 and value.dim() and len(value) in self.fed(self.step)[0]["sizes"]
        if is_batch and joined is not None and torch.is_grad_enabled() and not self.probe.modules.inside:
            return joined.to(value.device)  # Its size came from a flag, not from the batch.
        return value.copy_(pieces[0]) if _shape(pieces[0]) == value.shape else None

    def substitutes(self, key: tuple[str, int], operands: Any) -> list[Any]:
        found, constant = {}, set()

        def look_up(place: str, tensor: Any) -> Any:
            pieces = self._pieces((key[0] + place, key[1]))
            if pieces and pieces[0].dtype == tensor.dtype and (joined := _joined(pieces)) is not None:
                found[place] = joined.to(tensor.device, copy=True)
                if all(piece.equal(pieces[0]) for piece in pieces):
                    constant.add(place)
            return found.get(place, tensor)

        first = with_tensors(operands, look_up)
        second = with_tensors(operands, lambda at, own: own if at in constant else found.get(at, own))
        return [first, second, operands] if found else [operands]

    def _wanted(self) -> int:
        """How many micro-batches the ranks made in this step."""
        return sum(len(self.ranks[team[0]][self.step]["passes"]) for team in self.teams)

    def _shares(self) -> tuple[list[float], bool]:
        """Each part's weight, relative to their mean, and whether this part is the last."""
        given = self.options.shares.get(str(self.step), [])
        parts = max(1, self._wanted() * self.part // self._played[self.step]) if self.part else len(given)
        shares = given if given and len(given) == parts else [1.0] * max(parts, self.part + 1)
        return shares, bool(self.part) and self.part + 1 >= parts

    def begin_backward(self, losses: Any) -> None:
        scale = self.probe.current.fields["scale"]
        self._scale = 1.0 if scale is None else float(scale)

    def own_gradient(self, number: int, gradient: Any) -> Any:
        if self.options.dealing != "apart" or not self.active or (self.part and not self._played[self.step]):
            return gradient
        if self.probe.notes.get("closures", 0) < self.ranks[0][self.step].get("closures", 0) > 1:
            return gradient  # Only the closure's last call counts.
        (shares, is_last), carry = self._shares(), self._carries[self.step]
        if not is_last:
            if self._wanted() > self.options.accumulates:
                carry.add(number, gradient, shares[self.part] / self._scale)
            return gradient
        gradient = gradient * (shares[-1] / len(shares))
        if number in carry.sums:
            gradient = gradient + carry.take(number, gradient, self._scale / len(shares))
        return gradient

    def end_backward(self) -> None:
        super().end_backward()
        played = self._played[self.step]
        if self.active and played and len(self.probe.passes) * self.part >= played and self._shares()[1]:
            self._add_unreached(self._carries[self.step], self._scale / len(self._shares()[0]))

    def _add_unreached(self, carry: Carry, factor: float) -> None:
        """Tensors that only earlier parts used, as experts may be."""
        for number in list(carry.sums):
            parameter = self.probe.models.parameters[number]
            rest = carry.take(number, parameter, factor)
            parameter.grad = rest if parameter.grad is None else parameter.grad + rest

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if not self.active:
            return
        recorded, made = self.ranks[0][self.step], len(self.probe.passes)
        if self.options.dealing == "apart" and made:
            self._played[self.step] += made
            self.held = self._played[self.step] < self._wanted()
            if self._played[self.step] != made * (self.part + 1) or max(made, self._wanted()) % made:
                self.unfit = "one process cannot make it in equal parts"
        step.update(plays=self.step, part=self.part, held=self.held or bool(recorded["skipped"]))
        if not step["held"] and not step["skipped"]:
            self._take_settings(optimizer)
            step["given"] = None if self.options.own_gradient else self._take_gradients(optimizer)

    def _take_settings(self, optimizer: Any) -> None:
        """A rate may rightly follow the number of ranks. The step is compared at the ranks' rate."""
        models, wanted = self.probe.models, self.settings[self.step]
        for index, group in enumerate(optimizer.param_groups):
            names = [models.names[number] for number in models.numbers_of(group["params"])]
            settings = next((wanted[name] for name in [*names, index] if name in wanted), {})
            own = {}
            for key, value in group.items():
                if isinstance(value, tuple) and all(f"{key}[{at}]" in settings for at in range(len(value))):
                    own[key] = tuple(_like(item, settings[f"{key}[{at}]"]) for at, item in enumerate(value))
                elif key in settings and key not in _ONLY_SPEED and isinstance(value, (float, torch.Tensor)):
                    own[key] = _like(value, settings[key])
            self._own_settings.append((group, {key: group[key] for key in own}))
            group.update(own)

    def _take_gradients(self, optimizer: Any) -> Table | None:
        """Given the very same gradient, two right optimizers make the very same step."""
        held, scale = self.optimized(optimizer), getattr(optimizer, "grad_scale", None)
        saved = saved_tensors(self.path("gradients"), held)
        for name, values in saved.items():
            if (gradient := held[name].grad) is not None and not gradient.is_sparse:
                local = private.shard_of(gradient)[0].data
                if local.shape == values.shape:
                    local.copy_(values.to(local.device) * (1 if scale is None else scale))
        models = self.probe.models
        return models.gradients(models.numbers_of(held.values()), Table(), scale) if saved else None

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        super().after_step(optimizer, step)
        while self._own_settings:
            group, own = self._own_settings.pop()
            group.update(own)
        if not self.active:
            return
        recorded = self.ranks[0]
        update, made = recorded[self.step]["update"], len(self.probe.passes)
        if self.feeder and not self.step and not self.part and not self.feeder.guessed_rightly(made):
            self.unfit, self.steps, self.held = "it fetches ahead", 0, False
            step["accumulates"] = made
        step["unfit"], self.step = self.unfit, self.step + 1
        if not (self._copied or step["held"]):
            self._free.add(update)
        if self.step < self.steps and recorded[self.step]["update"] == update:
            return
        if self.held:
            self.step = next(index for index, one in enumerate(recorded) if one["update"] == update)
            self.part += 1
            return
        out_of_line = self.unfit and self.options.dealing == "apart"
        self.part, self.unfit = 0, ""
        for table in (self._turns, self._played, self._carries):
            table.clear()
        is_enough = self.options.one_update and not (step["held"] or step["skipped"])
        if self.step >= self.steps or len(self._free) >= FREE_UPDATES or is_enough or out_of_line:
            self.active, self.probe.is_done = False, True


def _shape(value: Any) -> Any:
    return tuple(getattr(value[3] if isinstance(value, tuple) else value, "shape", ()))


def _joined(pieces: list[Any]) -> Any:
    if not all(isinstance(piece, torch.Tensor) for piece in pieces):
        return None
    if len(pieces) == 1:
        return pieces[0]
    alike = all(piece.dim() and piece.shape[1:] == pieces[0].shape[1:] for piece in pieces)
    return torch.cat(pieces) if alike else None


def _like(own: Any, value: float) -> Any:
    return torch.full_like(own, value) if isinstance(own, torch.Tensor) else type(own)(value)


def _settings_by_name(journals: list[list[dict[str, Any]]]) -> dict[int, dict[Any, dict[str, float]]]:
    """By the step's index; then by a tensor's name, or failing that by the group's place."""
    found: dict[int, dict[Any, dict[str, float]]] = defaultdict(dict)
    for records in journals:
        told = [tensor for record in records if record["record"] == "tensors" for tensor in record["tensors"]]
        for index, step in enumerate(record for record in records if record["record"] == "step"):
            for place, group in enumerate(step["groups"]):
                for name in [place, *(told[number]["name"] for number in group["tensors"])]:
                    found[index].setdefault(name, group["settings"])
    return found


def _compile_nothing(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """The reference is plain PyTorch. That is quicker for a few updates, and shows a compiler's faults."""
    if hasattr(torch.compiler, "set_stance"):
        torch.compiler.set_stance("force_eager")
    return original(*arguments, **keywords)
