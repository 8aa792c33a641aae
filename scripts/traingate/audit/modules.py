"""Down to the module: which is the first whose output differs, and where its code lies."""

import math
from collections.abc import Iterable

from traingate.audit.findings import name_of
from traingate.audit.run import Run, Step
from traingate.records.summary import ModulePlace

# By the module's path, in the order in which they return: the mean and root mean square of all its outputs.
Outputs = dict[str, list[float]]


def outputs_of(steps: Iterable[Step]) -> Outputs:
    """Pooled over ranks and micro-batches, so that it does not matter how they share the rows."""
    totals: dict[str, list[float]] = {}
    for rank in (rank for step in steps for rank in step.ranks):
        for path, own in rank.record.get("modules", {}).items():
            totals[path] = [a + b for a, b in zip(totals.get(path, [0.0] * 3), own, strict=True)]
    return {path: [total / n, math.sqrt(squares / n)] for path, (n, total, squares) in totals.items() if n}


def first_differing(ours: Outputs, theirs: Outputs, tolerance: float) -> str:
    """The tolerance is a gradient's. Pooling leaves far less of rounding, and of a fault."""
    for path, own in ours.items():
        other = theirs.get(path, own)
        if any(abs(a - b) > tolerance / 10 * max(own[1], other[1]) for a, b in zip(own, other, strict=True)):
            return path
    return ""


def owner_of(key: str) -> str:
    """
    >>> owner_of("blocks.0.up.weight#2")
    'blocks.0.up'
    """
    return name_of(key).rpartition(".")[0]


def places_of(run: Run) -> dict[str, ModulePlace]:
    told = [
        item for rank in run.ranks for step in rank.steps for item in step.record.get("places", {}).items()
    ]
    return {path: ModulePlace(module=path, file=file, line=line) for path, (file, line) in told}
