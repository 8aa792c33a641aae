"""The verdict on two files of weights, and the words for it."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from traingate.errors import UserError
from traingate.weights.tensor import Array
from traingate.weights.weight_file import WeightFile

NAMED = 5  # tensors in a message
_CACHED = 2**14  # The arithmetic on so many values stays in the processor's cache.


@dataclass
class _Distance:
    """Gathered over a tensor's chunks."""

    abs_tol: float
    rel_tol: float
    may_be_infinite: bool = False
    """For an attention mask, or a plain number such as the best loss so far."""
    not_finite: int = 0
    beyond: int = 0
    """How many values are further apart than allowed."""
    largest: float = 0
    """The largest error among those."""
    used: float = 0
    """The worst error as a share of the allowed one."""

    def add(self, actual: Array, reference: Array) -> None:
        if actual.dtype.kind in "fc":
            finite = np.isfinite(actual) & np.isfinite(reference)
            if self.may_be_infinite:
                finite |= actual == reference
            if not finite.all():
                self.not_finite += int(np.count_nonzero(~finite))
                actual, reference = actual[finite], reference[finite]
        unequal = actual != reference
        if not unequal.any():
            return
        if actual.dtype.kind in "SU":
            self.beyond += int(np.count_nonzero(unequal))
            self.used = np.inf
            return
        with np.errstate(all="ignore"):
            error, magnitude = _error_and_magnitude(actual[unequal], reference[unequal])
            allowed = np.fmax(self.abs_tol, self.rel_tol * magnitude)
            used = float((error / allowed).max())
        self.used = max(self.used, math.inf if math.isnan(used) else used)
        beyond = error[(error > allowed) | np.isinf(error)]
        self.beyond += beyond.size
        self.largest = max(self.largest, float(beyond.max(initial=0)))


def _error_and_magnitude(actual: Array, reference: Array) -> tuple[Array, Array]:
    wide = np.promote_types(actual.dtype, np.float64)
    magnitude = np.abs(reference.astype(wide))
    if actual.dtype.kind in "fc":
        return np.abs(actual.astype(wide) - reference), magnitude
    # A float64 cannot tell large integers apart, and a signed difference can overflow.
    high, low = np.maximum(actual, reference), np.minimum(actual, reference)
    return high.astype(np.uint64) - low.astype(np.uint64), magnitude


@dataclass(frozen=True)
class FilesCompared:
    same: bool
    message: str
    used: float | None
    """The worst error as a share of the allowed one; None where that is not a number."""
    not_finite: bool
    missing: bool
    """One file lacks a tensor of the other."""


def compare_files(
    actual: Path, reference: Path, *, abs_tol: float, rel_tol: float, python: list[str]
) -> FilesCompared:
    """`python` starts the interpreter that can open TensorFlow's files.

    Raises UserError where a file is unreadable or holds no tensors.
    """
    used, not_finite = 0.0, False
    faults: list[tuple[float, str]] = []  # how bad, and what
    with ExitStack() as stack:
        ours, theirs = WeightFile(actual, python, stack), WeightFile(reference, python, stack)
        apart = _other_ranks_parts(ours, theirs)
        names = [name for name in theirs.tensors | ours.tensors if name not in apart]
        for name in names:
            if mismatch := _mismatch(name, ours, theirs):
                faults.append((math.inf, f"{name} {mismatch}"))
                used = math.inf
                continue
            is_mask = name.lower().endswith("mask")
            difference = _Distance(abs_tol, rel_tol, is_mask or not ours.tensors[name].is_weight)
            for own, other in zip(ours.chunks(name), theirs.chunks(name), strict=True):
                for at in range(0, max(len(own), len(other)), _CACHED):
                    difference.add(own[at : at + _CACHED], other[at : at + _CACHED])
            size = ours.tensors[name].size
            used = max(used, math.inf if difference.not_finite else difference.used)
            if difference.not_finite:
                not_finite = True
                faults.append((math.inf, f"{name} has NaN or infinity {_share(difference.not_finite, size)}"))
            elif difference.beyond:
                amount = f"by up to {difference.largest:.3g} " if difference.largest else ""
                faults.append(
                    (difference.largest, f"{name} differs {amount}{_share(difference.beyond, size)}")
                )
    share = used if math.isfinite(used) and (abs_tol or rel_tol) else None
    left_out = f"; {len(apart)} more are split over the ranks, so each file has another part" if apart else ""
    return FilesCompared(
        not faults,
        _message(faults, len(names), exact=used == 0) + left_out,
        share,
        not_finite,
        ours.tensors.keys() != theirs.tensors.keys(),
    )


def _other_ranks_parts(actual: WeightFile, reference: WeightFile) -> set[str]:
    """Two ranks of one run rightly hold different parts of a DTensor."""
    advice = "save whole tensors, or a folder with torch.distributed.checkpoint"
    apart = set()
    for name in actual.tensors.keys() & reference.tensors.keys():
        ours, theirs = actual.tensors[name].shard, reference.tensors[name].shard
        if (ours and ours.layout) != (theirs and theirs.layout):
            raise UserError(f"{actual.path} and {reference.path} split {name} in different ways; {advice}")
        if ours != theirs:
            apart.add(name)
    if not any(
        tensor.is_weight and tensor.size for name, tensor in actual.tensors.items() if name not in apart
    ):
        raise UserError(f"{actual.path} and {reference.path} hold different parts of every tensor; {advice}")
    return apart


def _mismatch(name: str, actual: WeightFile, reference: WeightFile) -> str | None:
    ours, theirs = actual.tensors.get(name), reference.tensors.get(name)
    if ours is None:
        return "is missing"
    if theirs is None:
        return "is missing from the reference"
    if ours.shape != theirs.shape:
        return f"has the shape {list(ours.shape)}, not {list(theirs.shape)}"
    if ours.dtype != theirs.dtype:
        return f"has the dtype {ours.dtype}, not {theirs.dtype}"
    return None


def _share(count: int, size: int) -> str:
    return "in its one value" if size == 1 else f"in {count} of {size} values"


def _message(faults: list[tuple[float, str]], compared: int, *, exact: bool) -> str:
    tensors = f"{compared} tensor{'s' * (compared != 1)}"
    if not faults:
        return f"{tensors} compared, {'identical' if exact else 'within the tolerance'}"
    worst = [text for _, text in sorted(faults, key=lambda fault: -fault[0])[:NAMED]]
    rest = f"; and {len(faults) - NAMED} more" if len(faults) > NAMED else ""
    return f"{len(faults)} of {tensors} differ{'s' * (len(faults) == 1)}: {'; '.join(worst)}{rest}"
