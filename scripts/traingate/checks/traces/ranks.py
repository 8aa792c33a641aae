"""Whether all ranks hold the same weights, by their fingerprints."""

from traingate.audit.divergence import Difference, named
from traingate.audit.findings import percent, worst_first
from traingate.audit.run import RankTable, differences
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, Outcome
from traingate.checks.traces.verdict import failure, run_of

ROUNDING = 2e-6  # Two devices may add up one fingerprint in different orders.


def compare_ranks(case: Evidence, stage: str | None, rel_tol: float) -> Outcome:
    run = run_of(case, stage)
    shared = differences([rank.initial for rank in run.ranks])
    if not shared:
        raise CannotJudge("no two ranks hold a copy of the same tensor: nothing to compare")
    phases: list[tuple[int, str, str, list[RankTable]]] = [
        (1, "init", "start", [r.initial for r in run.ranks])
    ]
    for step in (step for step in run.steps if not step.skipped):
        phases += [
            (step.update, "reduction", "gradient", [rank.tables["reduced"] for rank in step.ranks]),
            (step.update, "clipping", "clipped gradient", [rank.tables["applied"] for rank in step.ranks]),
            (step.update, "update", "new values", [rank.tables["weights"] for rank in step.ranks]),
        ]
    for update, phase, what, ranks in phases:
        found = differences(ranks)
        if wrong := worst_first(found, rel_tol or ROUNDING):
            words = (
                f"the ranks differ in the {what} of {named(wrong, len(found))}, by {percent(found[wrong[0]])}"
            )
            return failure(update, Difference(phase, words, wrong))
    words = f"{len(run.ranks)} ranks agree on {len(shared)} tensors in all {run.updates} updates"
    return Outcome("pass", words)
