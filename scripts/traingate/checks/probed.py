"""Between the checks that judge by the probe and the engine in traingate.audit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from traingate.audit import compare
from traingate.audit.findings import Finding, NotJudged, Ruling, name_of
from traingate.audit.fingerprints import errors
from traingate.audit.folders import probe_folder
from traingate.audit.journal import read_run, why_it_ended
from traingate.audit.layout import rank_grid
from traingate.audit.run import Run
from traingate.audit.sharded.compare import compare_layouts
from traingate.audit.trace import Trace, trace_of
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, Missing, Outcome, missing
from traingate.errors import UserError

_MOST_TENSORS = 1000
_UNFAIR = {
    "init": "they start from other weights; give the trainer a seed",
    "data": "they put other rows into an update, or pad them differently",
    "forward": "a row's result depends on the other rows, as with batch normalisation",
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


@contextmanager
def judging() -> Iterator[None]:
    try:
        yield
    except NotJudged as failure:
        raise CannotJudge(failure.reason) from None


def failure(found: Finding, run: Run | None = None) -> Outcome:
    tensors = [name_of(key) for key in found.tensors[:_MOST_TENSORS]]
    details: dict[str, Any] = {"phase": found.phase, "tensors": tensors, "advice": found.advice}
    details |= {"place": found.place} if found.place else {}
    details |= {"layout": rank_grid(run, found)} if run and found.ranks else {}
    return Outcome("fail", found.message, found.update, details=details)


def outcome_of(ruling: Ruling, run: Run | None = None) -> Outcome:
    if ruling.findings:
        return failure(ruling.findings[0], run)
    worst = max((error for error, _ in ruling.errors.values()), default=None)
    outcome = Outcome(
        "pass", ruling.compared, value=worst, warnings=ruling.warnings, not_covered=ruling.left_out
    )
    outcome.details["scope"] = {"compared": [ruling.compared], "left_out": ruling.left_out}
    return outcome


def compare_ranks(case: Evidence, stage: str | None, rel_tol: float) -> Outcome:
    with judging():
        return outcome_of(compare.compare_ranks(run_of(case, stage), rel_tol))


def compare_traces(
    run: Run, trace: Trace, reference: Trace, other: str, rel_tol: float, twins: compare.Twins
) -> Outcome:
    """`trace` is of `run`."""
    is_across = trace.is_laid_out_unlike(reference)
    with judging(), np.errstate(all="ignore"):
        ruling = (compare_layouts if is_across else compare.compare_traces)(
            trace, reference, other, rel_tol, twins
        )
    outcome = outcome_of(ruling, run)
    lengths = {side.updates if is_across else len(side.steps) for side in (trace, reference)}
    if outcome.verdict == "pass" and len(lengths) > 1:
        words = f"it makes {trace.updates} updates, and {other} {reference.updates}"
        return missing(words, min(trace.updates, reference.updates) + 1)
    return outcome


def noise_of(case: Evidence, stage: str | None, trace: Trace) -> compare.Twins:
    """The stage runs the trace's trainer again, with its weights moved by one unit of rounding."""
    if not stage:
        return []
    twin = trace_of(run_of(case, stage))
    if max(errors(twin.initial, trace.initial).values()) > 0.1 or twin.steps[0].rows != trace.steps[0].rows:
        raise CannotJudge(
            "two runs of one version start from other weights or rows; give the trainer a seed, "
            "and no checkpoint to find"
        )
    pairs = zip(twin.steps, trace.steps, strict=False)
    return [
        (own.update, errors(one.reduced, own.reduced))
        for one, own in pairs
        if not (one.skipped or own.skipped)
    ]


def compare_cases(
    case: Evidence,
    reference: Evidence,
    stages: tuple[str | None, str | None],
    rel_tol: float,
    *,
    lenient: bool,
) -> Outcome:
    """`stages` are the judged one and its twin. `lenient` is for two splits of one batch."""
    stage, twin = stages
    runs = run_of(case, stage), run_of(reference, stage)
    ours, theirs = map(trace_of, runs)
    noise = noise_of(case, twin, ours) + noise_of(reference, twin, theirs)
    outcome = compare_traces(runs[0], ours, theirs, reference.differing(case), rel_tol, noise)
    if not lenient or outcome.verdict != "fail" or "not finite" in outcome.message:
        return outcome
    if not (why := _UNFAIR.get(outcome.details["phase"]) or _depends_on_the_split(runs[0], outcome)):
        return outcome
    agreed = (outcome.first_step or 1) - 1
    gap = f"{case.differing(reference)} against {reference.differing(case)}, from update {agreed + 1}: {why}"
    if not agreed:
        return Outcome("skip", f"the runs cannot be compared: {why}", not_covered=[gap])
    return Outcome("pass", f"the same within rounding in the first {agreed} updates", not_covered=[gap])


def _depends_on_the_split(run: Run, outcome: Outcome) -> str:
    if outcome.details["phase"] != "gradient":
        return ""
    steps = [rank for step in run.steps if step.update == outcome.first_step for rank in step.ranks]
    if any(one.random for step in steps for one in step.micro_batches):
        return "the model draws random numbers, even with dropout off"
    return (
        _UNFAIR["forward"] if any(rank.steps[0].record.get("batch_statistics") for rank in run.ranks) else ""
    )
