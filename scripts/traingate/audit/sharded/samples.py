"""What a run's optimizers held, as the probe sampled it. The arrays span all ranks, so that many cost little.

A piece is a stretch of one parameter on one rank. Its folds are its norm, then 16 sums of the elements whose
index is alike modulo 16. Its samples are single elements, each with an address made of the weights around it.
"""

import base64
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from traingate.audit.findings import NotJudged

FOLDS = 16
_STORED, _MOST_STORED = 48, 8 * 2**20  # samples of a piece, and bytes of them all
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


def sampled_run(ranks: Sequence[Records]) -> SampledRun:
    try:
        run = SampledRun(ranks)
    except (LookupError, TypeError, ValueError) as error:
        raise NotJudged(f"the probe's samples are damaged ({error!r})") from None
    if not run.turns or not run.names:
        raise NotJudged("the probe sampled no step of an optimizer", "Run the trainer again.")
    return run


def thinned(ranks: Sequence[Records]) -> list[Records]:
    """Small enough to archive: each piece's lowest addresses, one replica, and the first turns."""
    kept = list({json.dumps(thin := _thinned(own)): thin for own in ranks}.values())
    sizes = Counter[int]()
    for record in (record for own in kept for record in own["samples"]):
        sizes[record["turn"]] += sum(len(record[what]) for what in get_args(Measured))
    turns = max(1, _MOST_STORED // max(sizes.values(), default=1))
    return [own | {"samples": [one for one in own["samples"] if one["turn"] <= turns]} for own in kept]


def _thinned(records: Records) -> dict[str, Sequence[Mapping[str, Any]]]:
    pieces, counts = [], []
    for piece in (piece for record in records.get("pieces", []) for piece in record["pieces"]):
        addresses = np.frombuffer(base64.b64decode(piece["addresses"]), "<i8")
        limit = int(addresses[_STORED - 1]) if len(addresses) > _STORED else piece["limit"]
        pieces.append({**piece, "addresses": _text(addresses[:_STORED]), "limit": limit})
        counts.append(len(addresses))
    samples = []
    for record in records.get("samples", []):
        lengths = np.array(counts, np.int64)[record["pieces"]] + 1 + FOLDS
        chosen = ranges(np.cumsum(lengths) - lengths, np.minimum(lengths, 1 + FOLDS + _STORED))
        values = {what: np.frombuffer(base64.b64decode(record[what]), "<f4") for what in get_args(Measured)}
        samples.append({**record, **{what: _text(own[chosen]) for what, own in values.items()}})
    return {"inventory": records.get("inventory", []), "pieces": [{"pieces": pieces}], "samples": samples}


def _text(values: NDArray[Any]) -> str:
    return base64.b64encode(values.tobytes()).decode()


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
