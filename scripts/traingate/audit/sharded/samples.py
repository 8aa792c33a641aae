"""What a run's optimizers held, as the probe sampled it. The arrays span all ranks, so that many cost little.

A piece is a stretch of one parameter on one rank. Its folds are its norm, then 16 sums of the elements whose
index is alike modulo 16. Its samples are single elements, each with an address made of the weights around it.
"""

import base64
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FOLDS = 16
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Measured = Literal["weights", "gradient", "move"]  # before a step, given to it, and made by it
Records = Mapping[str, Sequence[Mapping[str, Any]]]  # one rank's, by kind


@dataclass(frozen=True, slots=True)
class Parameter:
    """As one rank's modules hold it."""

    name: str
    shape: tuple[int, ...]
    content: str  # a hash of its initial weights; empty for a DTensor, whose shape is that of the whole
    mesh: int | None  # the first rank of a DTensor's
    mean: float
    spread: float
    size: int  # on that rank
    trains: bool


@dataclass
class Measure:
    folds: Floats  # by piece
    samples: Floats
    stepped: NDArray[np.bool_]  # by piece


class SampledRun:
    def __init__(self, ranks: Sequence[Records]) -> None:
        self._ranks = ranks
        told = [[piece for record in own.get("pieces", []) for piece in record["pieces"]] for own in ranks]
        pieces = [piece for own in told for piece in own]
        self._first = np.cumsum([0, *map(len, told)])
        self.rank: Integers = np.repeat(np.arange(len(ranks)), np.diff(self._first))
        self.names = [sys.intern(piece["name"]) for piece in pieces]
        shapes: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.shapes = [shapes.setdefault(shape := tuple(piece["shape"]), shape) for piece in pieces]
        self.sizes: Integers = np.array([piece["size"] for piece in pieces], np.int64)
        self.limits: Integers = np.array([piece["limit"] for piece in pieces], np.int64)
        addresses = [base64.b64decode(piece["addresses"]) for piece in pieces]
        self.addresses: Integers = np.frombuffer(b"".join(addresses), "<i8")
        self.counts = np.array([len(own) // 8 for own in addresses], np.int64)
        self.starts = np.cumsum(self.counts) - self.counts
        self.piece: Integers = np.repeat(np.arange(len(pieces)), self.counts)  # by sample

        # Ranks whose modules hold the very same are one part of the model.
        parts: dict[tuple[Parameter, ...], int] = {}
        self.part = [parts.setdefault(_inventory(own), len(parts)) for own in ranks]
        self.inventories = list(parts)  # by part
        # The updates that were sampled are numbered in turn, from 1.
        self.turns: int = min(
            max((one["turn"] for one in own.get("samples", [])), default=0) for own in ranks
        )

    def measure(self, what: Measured, turn: int | None) -> Measure:
        """Zero for a piece that this turn did not step. With no turn: at each piece's first step."""
        count = len(self.names)
        found = Measure(np.zeros((count, 1 + FOLDS)), np.zeros(len(self.piece)), np.zeros(count, bool))
        for first, own in zip(self._first, self._ranks, strict=False):
            for record in reversed(own.get("samples", [])):
                if turn not in (None, record["turn"]) or not record["pieces"]:
                    continue
                pieces = first + np.array(record["pieces"])
                with np.errstate(invalid="ignore"):
                    values = np.frombuffer(base64.b64decode(record[what]), "<f4").astype(np.float64)
                counts = self.counts[pieces]
                starts = np.cumsum(counts + 1 + FOLDS) - counts - 1 - FOLDS
                found.folds[pieces] = values[starts[:, None] + np.arange(1 + FOLDS)]
                found.samples[ranges(self.starts[pieces], counts)] = values[
                    ranges(starts + 1 + FOLDS, counts)
                ]
                found.stepped[pieces] = True
        return found


def kind_of(name: str) -> str:
    """
    >>> kind_of("blocks.12.fc1.weight#2")
    'blocks.*.fc1.weight'
    """
    return re.sub(
        r"(?<![a-zA-Z\d])\d+|(?<=layer)\d+|(?<=block)\d+|(?<=expert)\d+", "*", name.partition("#")[0]
    )


def ranges(starts: Integers, counts: Integers) -> Integers:
    """
    >>> ranges(np.array([5, 1]), np.array([2, 3])).tolist()
    [5, 6, 1, 2, 3]
    """
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _inventory(records: Records) -> tuple[Parameter, ...]:
    entries = (entry for record in records.get("inventory", []) for entry in record["parameters"])
    return tuple(Parameter(**{**entry, "shape": tuple(entry["shape"])}) for entry in entries)
