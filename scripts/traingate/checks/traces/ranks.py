"""Whether all ranks hold the same weights, by their fingerprints."""

from traingate.audit.run import Local
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, Outcome
from traingate.checks.traces.divergence import Difference, named
from traingate.checks.traces.trace import between_copies, run_of
from traingate.checks.traces.verdict import failure

ROUNDING = 1e-6  # Two devices may add up one fingerprint in different orders.


def compare_ranks(case: Evidence, stage: str | None, rel_tol: float) -> Outcome:
    run = run_of(case, stage)
    shared = between_copies([rank.initial for rank in run.ranks])
    if not shared:
        raise CannotJudge("no two ranks hold a copy of the same tensor: nothing to compare")
    phases: list[tuple[int, str, str, list[Local]]] = [(1, "init", "start", [r.initial for r in run.ranks])]
    for step in (step for step in run.steps if not step.skipped):
        phases += [
            (step.update, "reduction", "gradient", [rank.tables["reduced"] for rank in step.ranks]),
            (step.update, "clipping", "clipped gradient", [rank.tables["applied"] for rank in step.ranks]),
            (step.update, "update", "new values", [rank.tables["weights"] for rank in step.ranks]),
        ]
    for update, phase, what, ranks in phases:
        found = between_copies(ranks)
        if wrong := sorted(
            (k for k in found if found[k][0] > (rel_tol or ROUNDING)), key=lambda k: -found[k][0]
        ):
            error, rank = found[wrong[0]]
            words = f"rank {rank} differs from its peers in the {what} of {named(wrong, len(found))}"
            return failure(update, Difference(phase, f"{words}, by {error:.2g} of its size", wrong))
    words = f"{len(run.ranks)} ranks agree on {len(shared)} tensors in all {run.updates} updates"
    return Outcome("pass", words)
