"""Whether a model gives a row the same output on a rank as in the reference."""

from statistics import median

from traingate.audit.findings import Finding, percent
from traingate.audit.pairs import Pair
from traingate.audit.run import RankStep
from traingate.audit.subject import Subject

_MARGIN = 10  # times the floor


def finding(subject: Subject, pair: Pair) -> Finding | None:
    theirs = _outputs(pair.theirs.ranks[0])
    off: dict[int, float] = {}
    for rank, step in enumerate(pair.ours.ranks):
        ours = _outputs(step)
        if shared := [key for key in ours if theirs.get(key)]:
            off[rank] = median(abs(ours[key] / theirs[key] - 1) for key in shared)
    wrong = [rank for rank, error in off.items() if error > _MARGIN * subject.floor]
    if not wrong or not pair.same_epoch or not pair.same_inputs:
        return None
    model, update = next(iter(theirs))[0], pair.ours.update
    message = f"for the same row and weights, the output of {model} on rank {wrong[0]} is "
    message += f"{percent(off[wrong[0]])} off that of one process"
    if len(wrong) < len(off):
        advice = "Other ranks agree. Look for a buffer, mode or setting that this rank has of its own."
        return Finding(update, "forward", message, advice)
    # Later on, a model may carry a state from batch to batch. Without a loader, rows are only guessed.
    if update > 1 or not (pair.theirs.ranks[0].record["by_loader"] or len(pair.teams) == 1):
        return None
    advice = "Look for an operation along the batch's axis, or for a collective that the forward pass lacks."
    return Finding(update, "forward", message, advice, [], "mixed_rows")


def _outputs(step: RankStep) -> dict[tuple[str, int, str], float]:
    """Of the first micro-batch, before any buffer has changed."""
    calls = step.passes[0].calls if step.passes else []
    return {
        (call.model, call.width, row): norm
        for call in reversed(calls)
        for row, norm in zip(call.rows, call.outputs, strict=False)
    }
