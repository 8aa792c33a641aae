"""A probed run, reduced to what is the same however its ranks and micro-batches share the work."""

import hashlib
import json
from dataclasses import dataclass, field

import numpy as np

from traingate.audit.fingerprints import Table, added
from traingate.audit.run import RankTable, Run, Step, differences, whole

OUTPUTS_KEPT = 16
_ONLY_SPEED = {"fused", "foreach", "capturable", "differentiable"}  # of an optimizer's settings


@dataclass
class Moment:
    """One step of one optimizer."""

    update: int
    skipped: bool
    split: list[int]  # each rank's micro-batches
    rows: str  # one hash of them all, in any order; empty if the probe saw none
    generator: str  # one hash of PyTorch's generators on all ranks
    outputs: list[float]  # quantiles of the norms of the rows' outputs
    loss: float | None
    settings: dict[str, dict[str, list[float]]]  # by tensor and name: the lowest and highest of any rank
    apart: dict[str, float]  # how far the ranks' copies of a gradient are from one another
    own: Table  # the mean of the ranks' gradients before they are exchanged
    reduced: Table
    applied: Table
    weights: Table


@dataclass
class Trace:
    precision: str
    dtypes: dict[str, str]
    initial: Table
    moments: list[Moment] = field(default_factory=list)

    @property
    def updates(self) -> int:
        return self.moments[-1].update


def trace_of(run: Run) -> Trace:
    dtypes = {key: tensor.dtype for key, tensor in run.tensors.items()}
    return Trace(run.precision, dtypes, run.initial, [_moment(step) for step in run.steps])


def _moment(step: Step) -> Moment:
    calls = [call for rank in step.ranks for call in rank.calls]
    rows = sorted({row for call in calls for row in call.rows})
    norms = {(c.model, row): norm for c in calls for row, norm in zip(c.rows, c.outputs, strict=False)}
    quantiles = np.quantile(list(norms.values()), np.linspace(0, 1, OUTPUTS_KEPT)).tolist() if norms else []
    settings: dict[str, dict[str, list[float]]] = {}
    for key, own in (item for rank in step.ranks for item in rank.settings.items()):
        settings.setdefault(key, {})
        for name in own.keys() - _ONLY_SPEED:
            values = [*settings[key].get(name, []), own[name]]
            settings[key][name] = [min(values), max(values)]
    before_exchange = [
        RankTable(added(one.own.table for one in rank.micro_batches), rank.micro_batches[-1].own.parts)
        for rank in step.ranks
        if rank.micro_batches
    ]
    copies = differences([rank.tables["reduced"] for rank in step.ranks])
    return Moment(
        update=step.update,
        skipped=step.skipped,
        split=[len(rank.micro_batches) for rank in step.ranks],
        rows=_hash(rows) if rows else "",
        generator=_hash([[rank.generator.get(name) for name in ("torch", "cuda")] for rank in step.ranks]),
        outputs=quantiles,
        loss=step.loss,
        settings=settings,
        apart={key: error for key, error in copies.items() if error},
        own=whole(before_exchange),
        reduced=step.whole("reduced"),
        applied=step.whole("applied"),
        weights=step.whole("weights"),
    )


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
