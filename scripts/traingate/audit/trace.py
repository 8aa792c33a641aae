"""A probed run, reduced to what is the same however its ranks and micro-batches share the work.

The archive keeps it: names, settings, hashes, fingerprints and a few samples, and nothing of any row.
"""

import base64
import hashlib
import json
import math
import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from traingate.audit.findings import NotJudged
from traingate.audit.fingerprints import WIDTH, Table, added
from traingate.audit.layout import Layout
from traingate.audit.modules import Outputs, outputs_of, places_of
from traingate.audit.noise import EQUAL
from traingate.audit.run import RankTable, Run, Step, differences, whole
from traingate.audit.sharded.samples import Records, thinned
from traingate.records.summary import ModulePlace

# Since 2, a very thin tensor is folded for its fingerprint, and modules are kept. Since 3, so are samples.
FORMAT = 3
OUTPUTS_KEPT = 16
_TABLES = ("own", "reduced", "applied", "weights")
_MOST_SIGNS = 2**20  # rows and columns together of a tensor that the probe does not fold
_ONLY_SPEED = {"fused", "foreach", "capturable", "differentiable"}  # of an optimizer's settings


@dataclass
class StepTrace:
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
    modules: Outputs = field(default_factory=dict)
    loaded: str = ""  # as `rows`, of those that the loaders gave
    random: bool = False  # whether a micro-batch drew random numbers


@dataclass
class Trace:
    precision: str
    dtypes: dict[str, str]
    initial: Table
    steps: list[StepTrace] = field(default_factory=list)
    places: dict[str, ModulePlace] = field(default_factory=dict)  # by the module's path
    folded: list[str] = field(default_factory=list)
    layout: str = ""  # a hash of who holds what; empty if fingerprints are of whole tensors
    samples: list[Records] = field(default_factory=list)  # by rank

    def is_laid_out_unlike(self, other: "Trace") -> bool:
        """Then only samples compare the two. A run that was stored without any has only fingerprints."""
        # Experts that begin alike look like replicas, but fewer ranks hold more of them.
        holds_more = len(self.samples) != len(other.samples) and self.initial.keys() != other.initial.keys()
        return bool(self.samples and other.samples) and (self.layout != other.layout or holds_more)

    @property
    def updates(self) -> int:
        return self.steps[-1].update


def trace_of(run: Run) -> Trace:
    dtypes = {key: tensor.dtype for key, tensor in run.tensors.items()}
    thin = [k for k, t in run.tensors.items() if sum(t.shape[:1]) + math.prod(t.shape[1:]) > _MOST_SIGNS]
    steps = [_step_trace(step) for step in run.steps]
    trace = Trace(run.precision, dtypes, run.initial, steps, places_of(run), thin if run.format > 1 else [])
    if (
        not Layout(run).is_aligned
        or max(differences([r.initial for r in run.ranks]).values(), default=0) > EQUAL
    ):
        trace.layout = _hash([[(key, own.shape) for key, own in r.tensors.items()] for r in run.ranks])
    trace.samples = [rank.records for rank in run.ranks if "samples" in rank.records]
    return trace


def _step_trace(step: Step) -> StepTrace:
    calls = [call for rank in step.ranks for call in rank.calls]
    rows = sorted({row for call in calls for row in call.rows})
    loaded = sorted({row for rank in step.ranks for batch in rank.batches for row in batch["rows"]})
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
    return StepTrace(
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
        modules=outputs_of([step]),
        loaded=_hash(loaded) if loaded else "",
        random=any(one.random for rank in step.ranks for one in rank.micro_batches),
    )


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def with_shared_names(trace: Trace, reference: Trace) -> tuple[Trace, Trace, list[str]]:
    """A name seeds its tensor's projections, so of a renamed tensor only the norms can be compared.

    The same holds for a tensor that only one of two releases folds.
    """
    lost = [key for key in reference.initial if key not in trace.initial]
    names = {key: key for key in sorted({*trace.folded} ^ {*reference.folded}) if key in trace.initial}
    for key in (key for key in trace.initial if key not in reference.initial):
        same = (
            old
            for old in lost
            if math.isclose(trace.initial[key][0], reference.initial[old][0], rel_tol=1e-5)
        )
        if old := next(same, None):
            names[key] = names[old] = key
            lost.remove(old)

    def norms(table: Table) -> Table:
        return {names.get(k, k): np.full(WIDTH, one[0]) if k in names else one for k, one in table.items()}

    def renamed(side: Trace) -> Trace:
        steps = [
            replace(
                one,
                own={key: value for key, value in one.own.items() if key not in names},
                reduced=norms(one.reduced),
                applied=norms(one.applied),
                weights=norms(one.weights),
                settings={names.get(key, key): own for key, own in one.settings.items()},
            )
            for one in side.steps
        ]
        dtypes = {names.get(key, key): dtype for key, dtype in side.dtypes.items()}
        return replace(side, dtypes=dtypes, initial=norms(side.initial), steps=steps)

    return renamed(trace), renamed(reference), list(dict.fromkeys(names.values()))


def to_stored(trace: Trace) -> dict[str, Any]:
    data = asdict(replace(trace, samples=thinned(trace.samples))) | {"initial": _packed(trace.initial)}
    for step in data["steps"]:
        step.update({name: _packed(step[name]) for name in _TABLES})
    # Names and settings repeat at every step.
    return {"format": FORMAT, "trace": base64.b64encode(zlib.compress(json.dumps(data).encode())).decode()}


def from_stored(stored: dict[str, Any], build: str) -> Trace:
    if stored.get("format") not in range(1, FORMAT + 1):
        raise NotJudged(
            f"the fingerprints of the build {build} have the format {stored.get('format')}; "
            f"this release reads {FORMAT}"
        )
    try:
        data = json.loads(zlib.decompress(base64.b64decode(stored["trace"])))
        own = data["moments" if stored["format"] == 1 else "steps"]
        steps = [StepTrace(**one | {name: _table(one[name]) for name in _TABLES}) for one in own]
        more = data.get("places", {}), data.get("folded", []), data.get("layout", ""), data.get("samples", [])
        return Trace(data["precision"], data["dtypes"], _table(data["initial"]), steps, *more)
    except (LookupError, TypeError, ValueError, zlib.error):
        raise NotJudged(f"the archive's fingerprints of the build {build} are damaged") from None


def _packed(table: Table) -> list[Any]:
    """In full, since a mean over ranks is no float32, and an unchanged run should match exactly."""
    return [list(table), base64.b64encode(np.array(list(table.values()), "<f8").tobytes()).decode()]


def _table(packed: list[Any]) -> Table:
    keys, values = packed
    return dict(zip(keys, np.frombuffer(base64.b64decode(values), "<f8").reshape(-1, WIDTH), strict=True))
