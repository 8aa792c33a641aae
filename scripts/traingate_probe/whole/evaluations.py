"""Evaluations: models that run without gradients between two updates, and the measures that follow.

The first one is recorded with its weights, which a run in one process is then given for its own first one.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import PROJECTIONS, fingerprint, together
from traingate_probe.generators import generator_states
from traingate_probe.journal import OVERTIME, leave_note, read_journals
from traingate_probe.loaders import MOST_ASKED, kind_of
from traingate_probe.models import named_modules, named_tensors
from traingate_probe.observer import Observer
from traingate_probe.patching import replace
from traingate_probe.replay.weights import bytes_of, load_weights, save_tensors, shake_weights
from traingate_probe.rows import Rows, short_hash
from traingate_probe.whole import frameworks
from traingate_probe.whole.lasting import saved_buffers
from traingate_probe.whole.printed import measures_in
from traingate_probe.whole.samplers import as_numbers

EVALUATED = "evaluated"  # a note, since often only one rank evaluates
_MOST_BYTES = 2**31  # of a model whose weights are handed over
_MOST_ROWS = 4096  # that are hashed
_MOST_INDICES = 200_000
_MOST_TRIES = 3  # Calls that report nothing, such as a teacher's, are not followed for good.
_MOST_ROUNDS, _MOST_WINDOWS, _SAMPLED = 16, 40, 8


class Round:
    """One reading of one loader; or, without a loader, all calls in a row."""

    def __init__(self, epoch: Any, key: str, is_held_out: bool) -> None:
        self.epoch, self.key, self.is_held_out = epoch, key, is_held_out
        self.calls = 0
        self.rows: list[Rows] = []
        self.types: set[str] = set()
        self.random = False
        self.dropping: list[str] = []  # dropout layers that are in training mode
        self.collectives: list[int | None] = []  # after each call
        self.weights: dict[str, Any] = {}  # by model: what this rank holds whole, as one fingerprint
        self.buffers: dict[str, Any] = {}
        self.borrowed: dict[str, list[Any]] = {}  # by model: the other run's weights
        self.given: set[bool] = set()  # whether a model was given all its weights
        self.running: list[Any] = []  # measures printed between calls
        self.text: list[str] = []  # since the last call

    @property
    def measures(self) -> list[Any]:
        return measures_in("".join(self.text))

    @property
    def is_over(self) -> bool:
        return bool(
            self.epoch and self.epoch.is_used_up and self.calls >= self.epoch.fetches and self.measures
        )

    def __call__(self) -> dict[str, Any]:
        told = {
            "key": self.key,
            "held_out": self.is_held_out,
            "rows": [row for rows in self.rows for row in rows()["rows"]],
            "count": sum(rows.count for rows in self.rows),
            "types": self.types,
            "random": self.random,
            "dropping": self.dropping,
            "talks": len(set(self.collectives[:1] + self.collectives[-1:])) > 1 or self.calls == 1,
            "alone": private.has_one_group() and self.collectives[:1] == [private.count_collectives() or -1],
            "weights": self.weights,
            "buffers": self.buffers,
            "given": self.given == {True},
            "running": self.running[-50:],
            "measures": self.measures[-200:],
        }
        if epoch := self.epoch:
            batches = [as_numbers(batch) for batch in epoch.asked]
            is_listed = len(batches) < MOST_ASKED and None not in batches
            is_listed = is_listed and sum(map(len, filter(None, batches))) <= _MOST_INDICES
            told.update(
                size=epoch.about["size"], whole=epoch.is_used_up, batches=batches if is_listed else None
            )
        return told


class Evaluations(Observer):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        # "record", or what a run in one process does: "replay", "regroup", "join" or "spoil".
        self.task = (
            "record" if self.options.role == "main" else self.options.given.get("evaluation", "replay")
        )
        self.is_done = self.task != "record" and not recorded_evaluations(self.options.folder_of("main"))
        self.rounds: list[Round] = []
        self._between = False  # two updates
        self._source: Any = None  # the epoch of the latest batch
        self._generators: dict[str, str] = {}
        self._tries = self._windows = 0
        self._reads_board = False
        self._seed: Any = None  # the last that was set since the last step
        replace(torch, "manual_seed", self._set_seed)
        self._text: list[str] = []  # printed while no model evaluates
        self._usual: list[Any] = []
        self._pause: dict[str, list[Any]] = {}  # state, at several moments between two updates
        self._lent: list[tuple[Any, Any]] = []  # this run's own weights, while it has the other's
        self._folder = os.path.join(probe.options.replay, "evaluation")
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, TypeError):
                replace(stream, "write", self._print)
        if self.task in ("regroup", "join", "spoil"):
            batches = _batches_of_the_ranks(
                recorded_evaluations(self.options.folder_of("main")), self.task == "join"
            )
            private.steer_loaders(lambda loader, own: batches.get(f"{kind_of(loader)} 0") or own)

    def _print(self, original: Any, text: Any) -> Any:
        if self._between and not self.is_done and isinstance(text, str):
            kept = self.rounds[-1].text if self.rounds else self._text
            kept.append(text[:20_000])
            del kept[:-2000]
        return original(text)

    def _set_seed(self, original: Any, seed: Any) -> Any:
        self._seed = seed
        return original(seed)

    def _add_scalar(self, original: Any, writer: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._between and not self.is_done and len(arguments) > 1:
            with suppress(TypeError, ValueError, RuntimeError):
                self._print(len, _as_logged(arguments[0], float(arguments[1])))
        return original(writer, *arguments, **keywords)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if board := not self._reads_board and sys.modules.get("torch.utils.tensorboard"):
            replace(board.SummaryWriter, "add_scalar", self._add_scalar)
            self._reads_board = True
        if self._tries and self.task == "record":
            self.is_done |= os.path.exists(os.path.join(self.options.folder, EVALUATED))
        # While operands are replayed, those of an evaluation are replaced too.
        self._between = self.task == "record" or not (self.is_done or self.probe.modules.mode)
        self._source, self._seed, self._generators = None, None, generator_states()
        if self.task == "record" and self._windows < _MOST_WINDOWS:
            self._pause = {"weights": [self._some_weights()], "buffers": []}

    def _some_weights(self) -> dict[str, Any]:
        models = self.probe.models
        numbers = [number for number, weight in enumerate(models.parameters) if weight.requires_grad]
        some = numbers[:: max(1, len(numbers) // _SAMPLED)]
        return {models.names[n]: fingerprint(models.names[n], models.parameters[n])[0] for n in some}

    def _buffers(self) -> dict[str, Any]:
        held = [item for model in self.probe.models.trained for item in saved_buffers(model)]
        return {name: fingerprint(name, buffer)[0] for name, _, buffer in held[:256]}

    def fetched(self, epoch: Any, fetch: dict[str, Any], batch: Any, collate: Any) -> Any:
        if self._between and not self.is_done and not epoch.number:
            if self.rounds and self.rounds[-1].epoch is epoch:
                self._look_for_draws()
            self._source, self._generators = epoch, generator_states()
        return batch

    def _look_for_draws(self) -> None:
        self.rounds[-1].random |= self._generators != generator_states()

    def enter_model(self, model: Any, inputs: Any) -> Any:
        if self._between and not torch.is_grad_enabled():
            if self._pause and not self._pause["buffers"]:
                self._pause["buffers"].append(self._buffers())
            if not self.is_done:
                self._call(model, inputs)
        return inputs

    def _call(self, model: Any, inputs: Any) -> None:
        if self.rounds and self.rounds[-1].epoch is self._source and self.rounds[-1].is_over:
            self._source = None
        if not self.rounds or self.rounds[-1].epoch is not self._source:
            if len(self.rounds) == _MOST_ROUNDS:
                return
            self._begin_round(model)
        current = self.rounds[-1]
        if current.text:
            current.running, current.text = current.running[-50:] + current.measures, []
        current.calls += 1
        if current.is_held_out:
            if current.calls == 1:
                layers = named_modules(self.probe.modules.called)
                current.dropping = [
                    name
                    for name, one in layers
                    if isinstance(one, torch.nn.Dropout) and one.training and one.p
                ]
            current.types.update(str(kind).partition(".")[2] for kind in private.autocast_types())
            if sum(rows.count for rows in current.rows) < _MOST_ROWS:
                current.rows.append(Rows(inputs))
            if self.task != "record":
                self._borrow(current, model)

    def _begin_round(self, model: Any) -> None:
        if epoch := self._source:
            is_held_out = epoch.loader not in self.probe.loaders.training
            kind = epoch.kind if is_held_out else "training rows"
        else:
            is_trained = type(model) in {type(own) for own in self.probe.models.trained}
            is_trained |= any(
                type(part) is type(own) for own in self.probe.models.trained for part in model.children()
            )
            kind, is_held_out = (
                "tensors",
                is_trained and not self.probe.modules.called.training and self._tries < _MOST_TRIES,
            )
        key = f"{kind} {sum(one.key.rpartition(' ')[0] == kind for one in self.rounds)}"
        self.rounds.append(Round(epoch, key, is_held_out))

    def leave_model(self, model: Any) -> None:
        """Only now has DDP handed round the buffers that this call used."""
        if self._lent:
            with torch.inference_mode(False):
                for held, own in self._lent:
                    held.copy_(own)
            self._lent = []
            private.forget_copies(model)
        if self._pause and len(self._pause["buffers"]) == 1:
            self._pause["buffers"].append(self._buffers())
        if not self._between or self.is_done or torch.is_grad_enabled() or not self.rounds:
            return
        current, name = self.rounds[-1], type(model).__name__
        self._look_for_draws()
        current.collectives[1:] = [private.count_collectives()]
        if current.is_held_out and self.task == "record" and name not in current.weights:
            tensors = _state_of(model)
            current.types.update(str(tensor.dtype).partition(".")[2] for tensor in tensors.values())
            weights = {key for key, _ in named_tensors(model)}
            current.weights[name] = _as_one({key: one for key, one in tensors.items() if key in weights})
            others = {key: one for key, one in tensors.items() if key not in weights}
            current.buffers[name] = _as_one(
                {key: one for key, one in others.items() if one.is_floating_point()}
            )
            if bytes_of(tensors) <= _MOST_BYTES:
                os.makedirs(self._folder, 0o700, exist_ok=True)
                save_tensors(self._path(current, model), tensors, self.probe.rank, tensors)

    def _path(self, current: Round, model: Any) -> str:
        return os.path.join(self._folder, short_hash(f"{current.key} {type(model).__name__}".encode()))

    def _borrow(self, current: Round, model: Any) -> None:
        """For one call, so that the trainer never sees other weights than its own."""
        tensors, name = _state_of(model), type(model).__name__
        with torch.inference_mode(False), torch.no_grad():
            held = [private.shard_of(tensor)[0].data for tensor in tensors.values()]
            self._lent = [(one, one.clone()) for one in held]
            if name not in current.borrowed:
                current.given.add(load_weights(self._path(current, model), tensors))
                if self.task == "spoil":
                    shake_weights(tensors, 1.0, "spoil")
                current.borrowed[name] = [one.clone() for one in held]
            for one, other in zip(held, current.borrowed[name]):
                one.copy_(other)
        private.forget_copies(model)

    def begin_step(self) -> None:
        self._tell_state()
        self.finish()

    def finish(self) -> None:
        if self._between:
            self._between = False
            self._tell_rounds()

    def _tell_state(self) -> None:
        pause, self._pause = self._pause, {}
        if pause:
            self._windows += 1
            pause["weights"].append(self._some_weights())
            pause["buffers"] += [self._buffers()] if pause["buffers"] else []
            self.probe.journal.write(
                "pause",
                update=self.probe.update,
                generators=generator_states(),
                seeded=self._seed == torch.initial_seed(),
                **pause,
            )

    def _tell_rounds(self) -> None:
        rounds, self.rounds, text, self._text = self.rounds, [], self._text, []
        if self.is_done:
            return
        if not (held_out := [one for one in rounds if one.is_held_out]):
            self._usual = (self._usual + measures_in("".join(text)))[-50:]
            return
        logged = frameworks.logged_metrics()
        rounds[-1].text += [_as_logged(name, value) for name, value in logged.items()]

        was_read = any(one.epoch and (one.epoch.evaluates or one.epoch.is_used_up) for one in held_out)
        if was_read or any(one.measures for one in held_out):
            about = {
                "usual": self._usual,
                "trims": frameworks.trims_last_batch(),
                "rough": frameworks.means_of_batches(),
            }
            about["ends_epoch"] = any(epoch.is_used_up for epoch in self.probe.loaders.training.values())
            self.probe.journal.write("evaluation", update=self.probe.update, rounds=rounds, **about)
            leave_note(self.options.folder, EVALUATED)
            self.is_done = True
        else:
            self._tries += 1
            if self._tries <= _MOST_TRIES:  # Another rank may have reported on these calls.
                self.probe.journal.write("unreported", update=self.probe.update, rounds=rounds)


def _as_logged(name: str, value: float) -> str:
    return f"\nlogged; {name} {value:.9e}\n"


def _state_of(model: Any) -> dict[str, Any]:
    weights = {name: one for name, one in named_tensors(model) if not torch.nn.parameter.is_lazy(one)}
    return {**weights, **{name: buffer for name, _, buffer in saved_buffers(model)}}


def _as_one(tensors: dict[str, Any]) -> Any:
    prints = [fingerprint(key, tensor) for key, tensor in tensors.items()]
    rows = [row for row, part in prints if not part]
    return together(rows).sum(0) if rows else [0.0] * (1 + PROJECTIONS)


def recorded_evaluations(folder: str) -> list[dict[str, Any]]:
    journals = read_journals(folder, "evaluation") + read_journals(
        os.path.join(folder, OVERTIME), "evaluation"
    )
    return [record for journal in journals for record in journal if record["record"] == "evaluation"]


def _batches_of_the_ranks(records: list[dict[str, Any]], joined: bool) -> dict[str, list[list[int]]]:
    """By round, less the rows that came before: each as it was, or joined with those of the other ranks."""
    shards: dict[str, list[list[list[int]]]] = {}
    for one in (one for record in records for one in record["rounds"] if one["held_out"]):
        shards.setdefault(one["key"], []).append(one.get("batches") or [])
    found: dict[str, list[list[int]]] = {key: [] for key in shards}
    for key, ranks in shards.items():
        across = [list(chain(*batches)) for batches in zip_longest(*ranks, fillvalue=[])]
        seen: set[int] = set()
        for batch in across if joined else chain(*ranks):
            if fresh := [row for row in dict.fromkeys(batch) if row not in seen]:
                found[key].append(fresh)
                seen.update(fresh)
    return found
