"""Setting the gradient that an optimizer got against those that the ranks' backward calls made."""

import math
from dataclasses import dataclass
from statistics import median

import numpy as np

from traingate.audit.fingerprints import (
    WIDTH,
    ZERO,
    Rows,
    Table,
    common_ratio,
    distance,
    numbered,
    row_sizes,
    size,
    stacked,
)
from traingate.audit.run import MicroBatch, RankTable, Run, Step, whole


@dataclass
class Gradients:
    step: Step
    got: Table  # before clipping
    made: Table  # the mean over ranks of the sum of `passes`
    micro_batches: list[list[MicroBatch]]  # by rank
    factor: float  # that most tensors of `got` have against `made`
    scale: dict[str, float]  # the size of what was added up, against which rounding counts
    dropped: int = 0  # of this step's micro_batches, from the first
    foreign: int = 0  # passes that came before another optimizer's step

    def errors(self, expected: Table | None = None) -> dict[str, float]:
        expected = expected or {key: one * self.factor for key, one in self.made.items()}
        return {
            key: distance(self.got.get(key, ZERO), expected.get(key, ZERO))
            / max(scale * abs(self.factor), size(self.got.get(key, ZERO)), 1e-30)
            for key, scale in self.scale.items()
        }

    @property
    def weight(self) -> float | None:
        """Where each loss is a mean times a constant: the constants' sum, as the optimizer gets it."""
        weights = [one.weight for own in self.micro_batches for one in own]
        return None if None in weights else self.factor * sum(filter(None, weights)) / len(self.micro_batches)


def gradients_of(run: Run, keys: set[str], tolerance: float) -> dict[int, Gradients]:
    """By the step's index. None for a step whose gradients no backward call made."""
    found, sound = {}, set(run.sound_steps)
    for index, step in enumerate(run.steps):
        held = keys & {key for rank in step.ranks for key in rank.settings}
        groups = _passes_since_last_step(run, index, held)
        if step not in sound or not groups:
            continue
        latest = groups[-1]
        best = _gradients(step, latest, held)
        if median(best.errors().values()) > tolerance:
            # zero_grad decides which passes count, and is best known from its result.
            micro_batches = [
                [one for group in groups for one in group[rank]] for rank in range(len(step.ranks))
            ]
            for count in range(1, min(len(micro_batches[0]), 64) + 1):
                other = _gradients(step, [own[-count:] for own in micro_batches], held)
                if median(other.errors().values()) <= tolerance:
                    best, extra = other, count - len(latest[0])
                    best.dropped, best.foreign = max(-extra, 0), max(extra, 0)
                    break
        found[index] = best
    return found


def _passes_since_last_step(run: Run, index: int, held: set[str]) -> list[list[list[MicroBatch]]]:
    """Those that reached these tensors: by the step that came next, then by rank."""
    groups = []
    for earlier in range(index, -1, -1):
        step = run.steps[earlier]
        if earlier < index and step.optimizer == run.steps[index].optimizer:
            break
        group = [
            [one for one in rank.micro_batches if not held.isdisjoint(one.own.table)] for rank in step.ranks
        ]
        if any(group):
            groups.append(group)
    return groups[::-1]


def _gradients(step: Step, micro_batches: list[list[MicroBatch]], held: set[str]) -> Gradients:
    got = {key: one for key, one in step.whole("reduced").items() if key in held}
    made = mean_gradient(micro_batches, held)
    keys, count = list(got | made), len(micro_batches)
    added = (row_sizes(stacked(one.own.table, keys)) / count for own in micro_batches for one in own)
    scale = dict(zip(keys, sum(added, np.zeros(len(keys))).tolist(), strict=True))
    factor = common_ratio(got, made)
    return Gradients(
        step, got, made, micro_batches, factor if math.isfinite(factor) and factor else 1.0, scale
    )


def mean_gradient(micro_batches: list[list[MicroBatch]], held: set[str]) -> Table:
    """A rank that did not use a tensor counts as zero."""
    index = numbered(key for own in micro_batches for one in own for key in one.own.table if key in held)
    ranks = []
    for own in micro_batches:
        total = sum((stacked(one.own.table, index) for one in own), np.zeros((len(index), WIDTH)))
        parts = {key: part for one in own for key, part in one.own.parts.items()}
        ranks.append(RankTable(Rows(index, total), parts))
    return whole(ranks)
