"""Two cases of one build, by their fingerprints."""

from traingate.audit.run import Run
from traingate.audit.trace import trace_of
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import Outcome
from traingate.checks.traces.verdict import compare_traces, noise_of, run_of

_UNFAIR = {
    "init": "they start from other weights; give the trainer a seed",
    "data": "they put other rows into an update, or pad them differently",
    "forward": "a row's result depends on the other rows, as with batch normalisation",
}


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
    outcome = compare_traces(ours, theirs, reference.differing(case), rel_tol, noise)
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
