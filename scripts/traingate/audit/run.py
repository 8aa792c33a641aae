"""One probed run, as the rules see it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from traingate.audit.fingerprints import (
    WIDTH,
    Fingerprint,
    Table,
    is_finite,
    numbered,
    row_sizes,
    scales,
    stacked,
)
from traingate.audit.noise import EQUAL, FLOOR

# Gradients: before clipping, as the optimizer gets them, and as the reference's optimizer is given them.
# Weights: as the step's forward calls used them, as the optimizer left them, and as the next ones use them.
# The optimizer's state: after the step, and before the first.
Quantity = Literal["reduced", "applied", "given", "before", "left", "weights", "state", "restored"]


@dataclass
class Tensor:
    name: str  # as the unwrapped model gives it
    model: str  # its class; empty for a parameter that only an optimizer holds
    shape: list[int]
    dtype: str
    trainable: bool
    training: bool  # whether its model was in training mode
    cut_up: bool  # by a framework, in a way that the probe cannot undo
    tied: list[str]  # its other names
    master_of: str = ""  # the key of the model's tensor, if this is the optimizer's copy of it


@dataclass(slots=True)
class RankTable:
    """A rank's fingerprints. Parts with the same label are copies, and those with different ones add up."""

    table: Mapping[str, Fingerprint] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)


def _parts(ranks: list[RankTable]) -> tuple[list[str], list[NDArray[np.intp]]]:
    """The key of each distinct part, and by rank the numbers of those that it holds."""
    known: dict[tuple[str, str], int] = {}
    held = [
        np.array([known.setdefault((key, own.parts.get(key, "")), len(known)) for key in own.table], np.intp)
        for own in ranks
    ]
    return [key for key, _ in known], held


def whole(ranks: list[RankTable]) -> Table:
    """Copies are averaged, and shards added."""
    keys, held = _parts(ranks)
    sums, copies = np.zeros((len(keys), WIDTH)), np.zeros((len(keys), 1))
    for own, parts in zip(ranks, held, strict=True):
        sums[parts] += stacked(own.table)
        copies[parts] += 1
    shards, index = sums / copies, numbered(keys)
    shards[:, 0] **= 2
    wholes = np.zeros((len(index), WIDTH))
    np.add.at(wholes, [index[key] for key in keys], shards)
    wholes[:, 0] **= 0.5
    return dict(zip(index, wholes, strict=True))


def differences(ranks: list[RankTable]) -> dict[str, float]:
    """For each tensor that has copies: how far they are from the first, relative to its size."""
    keys, held = _parts(ranks)
    if len(keys) == sum(map(len, held)):
        return {}
    first, (scale, worst, copies) = np.zeros((len(keys), WIDTH)), np.zeros((3, len(keys)))
    for own, parts in zip(ranks, held, strict=True):
        matrix, new = stacked(own.table), copies[parts] == 0
        copies[parts] += 1
        if new.any() or (matrix != first[parts]).any():
            sizes = scales(row_sizes(matrix))
            first[parts[new]], scale[parts[new]] = matrix[new], sizes[new]
            apart = row_sizes(matrix - first[parts]) / np.maximum(sizes, scale[parts])
            worst[parts] = np.fmax(worst[parts], apart)
    found: dict[str, float] = {}
    for part in np.flatnonzero(copies > 1):
        found[keys[part]] = max(found.get(keys[part], 0.0), float(worst[part]))
    return found


@dataclass(slots=True)
class Call:
    """Of a whole model."""

    model: str
    owner: str  # the topmost model that holds it
    mode: str  # "training" or "evaluation"; empty if no layer of it cares
    count: int  # of rows
    numbers: int  # in the first input
    rows: list[str]  # hashes
    finite: bool
    outputs: list[float]  # each row's norm, if the output has rows
    width: int  # of a row of the output
    columns: int = 0  # inputs that have rows


@dataclass(slots=True)
class MicroBatch:
    """Forward calls, and the backward that ends them: as a rule, a micro-batch."""

    calls: list[Call]
    own: RankTable  # the gradient that this backward made on this rank
    loss: float | None
    weight: float | None  # if the loss is a mean times a constant: that constant
    term_weight: float | None  # if it is a mean or a sum times a constant: what each of its terms counts
    given_up: list[float]  # results that the trainer looked at, after which it called the model again
    site: str
    partners: list[int]  # ranks that compute a layer together with this one
    random: bool
    types: list[str]
    not_finite: list[list[str]]  # modules, each with "input" or "output", in order
    recomputed: list[str]  # modules that activation checkpointing recomputed differently

    @property
    def first_rows(self) -> list[str]:
        return self.calls[0].rows if self.calls else []


@dataclass
class RankStep:
    micro_batches: list[MicroBatch]
    tables: dict[Quantity, RankTable]
    settings: dict[str, dict[str, float]]  # by tensor, of those that the optimizer holds
    batches: list[dict[str, Any]]  # as fetched: loader, epoch, rows, columns, indices, shuffles, size
    generator: dict[str, str]  # hashes of states, at the first forward call
    counted: float | None  # the optimizer's own count of steps before this one
    again: list[str]  # tensors that are stepped a second time on the same gradient
    cut_off: list[str]  # tensors that lie behind a detach or no_grad
    record: Mapping[str, Any]  # the rarer fields, as written

    @property
    def fresh(self) -> bool:
        """Whether the optimizer had no state."""
        return self.counted == 0

    @property
    def calls(self) -> list[Call]:
        return [call for one in self.micro_batches for call in one.calls]

    @property
    def rows(self) -> list[str]:
        return [row for call in self.calls for row in call.rows]


@dataclass(eq=False)
class Step:
    """Of one optimizer. Several may make one update."""

    update: int
    optimizer: int
    skipped: bool  # by a GradScaler
    ranks: list[RankStep]
    _wholes: dict[Quantity, Table] = field(default_factory=dict)

    def whole(self, quantity: Quantity) -> Table:
        if quantity not in self._wholes:
            self._wholes[quantity] = whole([rank.tables[quantity] for rank in self.ranks])
        return self._wholes[quantity]

    @property
    def is_out_of_line(self) -> bool:
        """Whether the ranks came to this step at different points of training."""
        micro_batches, collectives = zip(
            *((len(r.micro_batches), r.record["collectives"]) for r in self.ranks), strict=True
        )
        return len(set(micro_batches)) > 1 and len(set(collectives)) > 1

    @property
    def loss(self) -> float | None:
        losses = [one.loss for rank in self.ranks for one in rank.micro_batches]
        return sum(filter(None, losses)) / len(self.ranks) if losses and None not in losses else None

    @property
    def rates(self) -> dict[str, float]:
        return {key: own["lr"] for rank in self.ranks for key, own in rank.settings.items() if "lr" in own}

    @property
    def rows(self) -> list[list[str]]:
        return [rank.rows for rank in self.ranks]


@dataclass
class Rank:
    joined: bool  # a process group
    tensors: dict[str, Tensor]
    initial: RankTable
    steps: list[RankStep]
    ending: str  # "done", "ended", "crashed", the probe's reason to give up, or empty
    unfinished: list[MicroBatch]  # after the last step
    host: str = ""
    device: str = ""
    records: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)  # of other kinds, as written


@dataclass
class Run:
    ranks: list[Rank]
    steps: list[Step]  # those that every rank made
    wanted: int | None  # updates
    format: int = 2  # of its journals
    cut_short: str = ""  # why a later start ended before the probe ended it

    @property
    def is_done(self) -> bool:
        return all(rank.ending == "done" for rank in self.ranks)

    @property
    def updates(self) -> int:
        return self.steps[-1].update if self.steps else 0

    @property
    def ended(self) -> bool:
        return all(rank.ending in ("done", "ended") for rank in self.ranks)

    @cached_property
    def sound_steps(self) -> list[Step]:
        """Up to a NaN or a step out of line, after which nothing can be measured; less skipped ones."""
        steps = []
        for step in self.steps:
            if not math.isfinite(step.loss or 0) or not (step.skipped or is_finite(step.whole("applied"))):
                break
            if step.is_out_of_line:
                break
            if not step.skipped:
                steps.append(step)
        return steps

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {key: tensor for rank in self.ranks for key, tensor in rank.tensors.items()}

    def in_modules(self, keys: Iterable[str], *, not_finite: Step | None = None) -> list[str]:
        """Each flat buffer as the tensors that it holds, or as those that were not finite in a step."""
        held = self._contents([not_finite.ranks], "not_finite") if not_finite else {}
        held = self._held | held
        return list(dict.fromkeys(name for key in keys for name in held.get(key, [key])))

    @cached_property
    def _held(self) -> dict[str, list[str]]:
        return self._contents([step.ranks for step in self.steps if step.update == 1], "holds")

    def _contents(self, steps: list[list[RankStep]], kind: str) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for rank, own in (both for step in steps for both in zip(self.ranks, step, strict=True)):
            keys = list(rank.tensors)
            for number, names in own.record.get(kind, {}).items():
                found.setdefault(keys[int(number)], {}).update(dict.fromkeys(names))
        return {key: list(names) for key, names in found.items()}

    @cached_property
    def trainable(self) -> list[str]:
        return [key for key, tensor in self.tensors.items() if tensor.trainable and key not in self.averages]

    @cached_property
    def averages(self) -> set[str]:
        """Copies of an optimizer's tensors that nothing trains, though they were never frozen."""
        held = {key for rank in self.ranks for step in rank.steps for key in step.settings}
        likeness = {key: (one.name.rpartition(".")[2], *one.shape) for key, one in self.tensors.items()}
        originals = {likeness[key] for key in held}
        rest = self.tensors.keys() - held - self.reached - {self.tensors[key].master_of for key in held}
        return {key for key in rest if self.tensors[key].trainable and likeness[key] in originals}

    @cached_property
    def reached(self) -> set[str]:
        """The tensors that any backward call reached."""
        own = (one.own for step in self.steps for rank in step.ranks for one in rank.micro_batches)
        return {key for one in own for key in one.table}

    @cached_property
    def uses_loader(self) -> bool:
        """Not if the batches were all fetched beforehand, or by another thread, whose timing is its own."""
        steps = self.ranks[0].steps
        batches = [batch for step in steps for batch in step.batches]
        steady = len(steps) < 3 or sum(bool(step.batches) for step in steps) > 1
        return bool(batches) and steady and not any(batch.get("threaded") for batch in batches)

    @cached_property
    def exchanges_in_step(self) -> bool:
        """The ranks' optimizers get different gradients, and still move their weights alike."""

        def differ(step: Step, quantity: Quantity) -> bool:
            return max(differences([r.tables[quantity] for r in step.ranks]).values(), default=0) > EQUAL

        steps = self.sound_steps
        moved = any(
            (one != self.initial[k]).any() for s in steps[-1:] for k, one in s.whole("weights").items()
        )
        return (
            moved
            and any(differ(s, "applied") for s in steps)
            and not any(differ(s, "weights") for s in steps)
        )

    @cached_property
    def initial(self) -> Table:
        return whole([rank.initial for rank in self.ranks])

    @cached_property
    def precision(self) -> str:
        """The coarsest in use."""
        types = {
            t for rank in self.ranks for step in rank.steps for one in step.micro_batches for t in one.types
        }
        return next((kind for kind in FLOOR if kind in types), "float32")
