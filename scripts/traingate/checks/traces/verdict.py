"""The verdict on two traces."""

import math
from dataclasses import replace

import numpy as np

from traingate.audit.divergence import Difference, Divergence, named, unequal_weights
from traingate.audit.findings import name_of
from traingate.audit.fingerprints import WIDTH, Table, errors
from traingate.audit.folders import probe_folder
from traingate.audit.journal import read_run, why_it_ended
from traingate.audit.run import Run
from traingate.audit.trace import Trace, trace_of
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, Missing, Outcome, missing
from traingate.errors import UserError

Noise = list[tuple[int, dict[str, float]]]  # a step's index, and how far a twin's gradients are off there
ADVICE = {
    "init": "Look at the seed, at how the model is built, and at what is loaded into it.",
    "data": "Look at the sampler, its seed and epoch, and at how rows are prepared.",
    "forward": "Look at the model and its precision. If only dropout may differ, switch it off in the probe.",
    "gradient": "Look at how the loss is computed, and at how micro-batches and ranks are weighted in it.",
    "reduction": "Look at what happens between backward and the step: the exchange, hooks and zero_grad.",
    "clipping": "Look at the limit, and at which tensors the norm is taken over.",
    "update": "Look at the optimizer, its parameter groups and the schedule.",
}


def run_of(case: Evidence, stage: str | None, *, whole: bool = True) -> Run:
    """`whole` is false where a run that ends early is the finding."""
    name, ranks = case.stage(stage)["name"], case.workers(stage)
    where = f"the stage {name}: " if len(case.job["stages"]) > 1 else ""
    if "TRAINGATE_PROBE" not in case.stage(stage)["env"]:
        raise CannotJudge(f"{where}the probe is off; give `probe: true` in `run`")
    try:
        run = read_run(probe_folder(case.folder(), name))
    except UserError as error:
        raise Missing(f"{where}{error}") from None
    if ranks > 1 and len(run.ranks) != ranks:
        raise Missing(f"{where}the probe saw {len(run.ranks)} of {ranks} ranks train")
    if whole and (not run.ended or run.updates < (run.wanted or 0)):
        count = f"{run.updates} of {run.wanted}" if run.wanted else run.updates
        raise Missing(f"{where}the probe saw {count} updates: {why_it_ended(run.ranks)}")
    return run


def failure(update: int, found: Difference) -> Outcome:
    details = {"phase": found.phase, "tensors": [name_of(key) for key in found.tensors[:20]]}
    return Outcome("fail", found.words, update, details=details | {"advice": ADVICE.get(found.phase, "")})


def compare_traces(trace: Trace, reference: Trace, other: str, rel_tol: float, noise: Noise) -> Outcome:
    trace, reference, renamed = _with_shared_names(trace, reference)
    if found := _start(trace, reference, other):
        return failure(1, found)
    divergence = Divergence(trace, reference, other, rel_tol)
    gaps = (
        [f"the directions of {named(renamed, len(trace.initial))}: renamed, so only sizes compare"]
        if renamed
        else []
    )
    compared, worst = 0, 0.0
    for index, (ours, theirs) in enumerate(zip(trace.moments, reference.moments, strict=False)):
        for measured in (own for at, own in noise if at == index):
            divergence.allowance.learn(measured)
        if divergence.allowance.is_useless:
            gaps.append(f"updates after {compared}: by then rounding alone takes runs far apart")
            break
        if found := divergence.step(ours, theirs):
            return failure(ours.update, found)
        compared, worst = (
            (ours.update if divergence.errors else compared),
            max([worst, *divergence.errors.values()]),
        )
    if not compared:
        raise CannotJudge(
            "no update could be compared: it had no gradient, or rounding alone changed all of it"
        )
    if len(trace.moments) != len(reference.moments):
        words = f"it makes {trace.updates} updates, and {other} {reference.updates}"
        return missing(words, min(trace.updates, reference.updates) + 1)
    how = "identical to" if divergence.exact and divergence.exact_before else "the same within rounding as"
    words = f"{how} {other} in {compared} updates of {len(trace.initial)} tensors"
    words += f"; gradients differ by at most {worst:.1e}" if worst else ""
    kinks = [
        f"update {n} differs a little in some layers only, as when rounding flips a ReLU"
        for n in divergence.kinks
    ]
    return Outcome("pass", words, value=worst, warnings=kinks[:1], not_covered=gaps)


def _start(trace: Trace, reference: Trace, other: str) -> Difference | None:
    count = len(trace.initial | reference.initial)
    if keys := [
        key
        for key in trace.initial | reference.initial
        if (key in trace.initial) != (key in reference.initial)
    ]:
        return Difference("init", f"either it or {other} does not train {named(keys, count)}", keys)
    if keys := unequal_weights(trace.initial, reference.initial, trace.dtypes | reference.dtypes):
        return Difference("init", f"it starts from other values than {other} in {named(keys, count)}", keys)
    return None


def noise_of(case: Evidence, stage: str | None, trace: Trace) -> Noise:
    """The stage runs the trace's trainer again, with its weights moved by one unit of rounding."""
    if not stage:
        return []
    twin = trace_of(run_of(case, stage))
    if (
        max(errors(twin.initial, trace.initial).values()) > 0.1
        or twin.moments[0].rows != trace.moments[0].rows
    ):
        raise CannotJudge(
            "two runs of one version start from other weights or rows; give the trainer a seed, "
            "and no checkpoint to find"
        )
    pairs = enumerate(zip(twin.moments, trace.moments, strict=False))
    return [
        (at, errors(one.reduced, own.reduced)) for at, (one, own) in pairs if not (one.skipped or own.skipped)
    ]


def _with_shared_names(trace: Trace, reference: Trace) -> tuple[Trace, Trace, list[str]]:
    """A name seeds its tensor's projections, so of a renamed tensor only the norms can be compared."""
    lost = [key for key in reference.initial if key not in trace.initial]
    names: dict[str, str] = {}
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
        moments = [
            replace(
                one,
                own={key: value for key, value in one.own.items() if key not in names},
                reduced=norms(one.reduced),
                applied=norms(one.applied),
                weights=norms(one.weights),
                settings={names.get(key, key): own for key, own in one.settings.items()},
            )
            for one in side.moments
        ]
        dtypes = {names.get(key, key): dtype for key, dtype in side.dtypes.items()}
        return Trace(side.precision, dtypes, norms(side.initial), moments)

    return renamed(trace), renamed(reference), list(dict.fromkeys(names.values()))
