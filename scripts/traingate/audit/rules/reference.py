"""The ranks' gradient is the one that a second layout, as a rule one process, gets from the same rows."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from traingate.audit.context import Audit
from traingate.audit.explanations import term_weights
from traingate.audit.findings import (
    Finding,
    NotJudged,
    Ruling,
    gradient_of,
    listed,
    percent,
    spans,
    times,
    worst_first,
)
from traingate.audit.fingerprints import ZERO, ratio
from traingate.audit.noise import BLIND
from traingate.audit.pairs import Pair
from traingate.audit.replay import Replay

TITLE = "The gradients are those of one process"
_AFTER_CLIPPING = 3  # times the tolerance, since clipping by value can leave little but the noise
_DEALT = {
    "whole": "on all rows of each update at once",
    "across": "on each micro-batch's rows from all ranks",
    "apart": "on each micro-batch as it was",
}


def judge(audit: Audit, replay: Replay) -> Ruling:
    # To declare an unexplained difference compares nothing.
    told = {found.update for found in replay.findings if found.choice != "mixed_rows"}
    pairs = [pair for pair in replay.compared if not pair.wrong or pair.update in told]
    findings = [*_untied(audit, replay), *(found for pair in pairs for found in _clipping(pair))]
    ruling = Ruling(findings + [replace(found, indirect=True) for found in replay.findings])
    compared: set[str] = set()
    for pair in replay.compared:
        found = pair.errors
        compared |= {key for key, error in found.items() if pair.sees(key, error) and pair in pairs}
        ruling.errors |= {(key, pair.update): (error, pair.tolerance(key)) for key, error in found.items()}
    finest: dict[str, float] = {}
    for (key, _), (_, tolerance) in ruling.errors.items():
        finest[key] = min(tolerance, finest.get(key, BLIND))
    without, lacking = _not_compared(audit, compared)
    if lacking:
        why = "rounding alone changes it too much" if lacking[0] in finest else "no compared update had it"
        reason = f"{gradient_of(lacking, 0)} not compared: {why}"
        ruling.unjudged = NotJudged(reason, "Ask for more --steps, or audit in float32.", lacking)
    if without:
        ruling.left_out.append(f"{listed(without)}: trainable, but no optimizer got a gradient for them")
    if averages := sorted(audit.main.averages):
        ruling.left_out.append(f"{listed(averages)}: in no optimizer, and no backward reached them")
    other = "one process" if len(replay.reference.ranks) == 1 else "the second layout"
    ranks = f"averaged over the {audit.ranks} ranks, " if audit.ranks > 1 else ""
    ruling.compared = (
        f"{ranks}the gradients of {len(compared)} tensors in {spans('update', {p.update for p in pairs})} "
        f"are those of {other} {_DEALT[replay.dealing]}, to within {percent(median(finest.values()))}"
    )
    if untold := {pair.update for pair in replay.compared} - {pair.update for pair in pairs}:
        reason = f"the gradient differs in {spans('update', untold)}, in a way that nothing explains"
        ruling.unjudged = NotJudged(reason, "Mend what was declared, and audit again.")
        ruling.compared *= bool(pairs)
    if replay.start.probe.get("shares") and not any(map(term_weights, replay.compared)):
        reason = "the ranks' gradients weigh unequally, and the loss does not show whether they should"
        ruling.unjudged = NotJudged(reason, "Audit a batch so small that one process can take all its rows.")
    ruling.left_out += _left_out(audit, replay)
    return ruling


def _not_compared(audit: Audit, compared: set[str]) -> tuple[list[str], list[str]]:
    """Trainable tensors that no optimizer ever got a gradient for, and all the others."""
    run = audit.main
    compared = compared | {run.tensors[key].master_of for key in compared}
    rest = [key for key in run.trainable if key not in compared]
    applied = {key for step in run.steps for key in step.whole("applied")}
    # A flat buffer stands for the model's tensors, and has to be compared itself.
    has_buffers = any(not tensor.model and not tensor.master_of for tensor in run.tensors.values())
    last = next((step.whole("weights") for step in reversed(run.steps) if step.whole("weights")), {})
    by_hand = {k for k in run.reached if k in last and (last[k] != run.initial[k]).any() and not has_buffers}
    lacking = [key for key in rest if key in applied or key in by_hand or key not in audit.keys]
    return [key for key in rest if key not in lacking and not (has_buffers and key in run.reached)], lacking


def _left_out(audit: Audit, replay: Replay) -> Iterator[str]:
    reasons = {pair.update: replay.why_not(pair) for pair in replay.pairs}
    by_reason: dict[str, set[int]] = {}
    last = max(reasons)
    recorded = {step.update for step in replay.recorded.steps if step.ranks[0].record.get("recorded")}
    for update in range(1, audit.main.updates + 1):
        later = replay.reference.cut_short and f"{replay.start.what} stopped: {replay.reference.cut_short}"
        unplayed = "the second run did not make them" if update in recorded else "they were only watched"
        default = later or unplayed if update > last else "they were skipped, or not finite"
        if reason := reasons.get(update, default):
            by_reason.setdefault(reason, set()).add(update)
    for reason, updates in by_reason.items():
        yield f"comparing {spans('update', updates)} with another run: {reason}"
    if replay.recorded.steps[0].ranks[0].record.get("operands"):
        yield "how a rank by itself computes its inputs and targets: the second run was given them"
    if replay.depends_on_the_split:
        yield "that the loss should depend on how rows are split: all rows at once give another gradient"
    if replay.dealing == "apart" and not all(map(term_weights, replay.compared)):
        yield "whether ranks and micro-batches weigh by their counts of labels: they were compared one by one"


def _untied(audit: Audit, replay: Replay) -> Iterator[Finding]:
    tied = {name for tensor in replay.reference.tensors.values() for name in tensor.tied}
    if lost := [key for key in audit.main.tensors if key in tied]:
        message = f"{listed(lost)} is tied to another tensor in one process, but not on {audit.ranks} ranks"
        yield Finding(1, "init", message, "Tie the weights again after wrapping or moving the model.", lost)


def _clipping(pair: Pair) -> Iterator[Finding]:
    ours, theirs = pair.tables("applied")
    if not pair.wrong and (keys := worst_first(pair.used(ours, theirs), _AFTER_CLIPPING)):
        size = times(ratio(ours.get(keys[0], ZERO), theirs.get(keys[0], ZERO)))
        message = f"after clipping, {gradient_of(keys, len(ours))} {size} that of one process"
        message += "; unclipped, they agree"
        advice = "Look at the norm and the limit by which it is clipped: neither may depend on the ranks."
        yield Finding(pair.update, "clipping", message, advice, keys, "edited_gradients", indirect=True)
