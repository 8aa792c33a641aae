"""Nothing is NaN or infinite; or else, where the first such number was made."""

import math
from collections.abc import Iterator, Mapping

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Phase, Ruling, listed
from traingate.audit.fingerprints import Fingerprint, is_finite
from traingate.audit.run import MicroBatch, Quantity, Run, Step

TITLE = "Every number is finite"
_HOLDS = "every loss, gradient and weight is finite"
_LATER: list[tuple[Quantity, Phase, str]] = [
    ("reduced", "reduction", "the gradient of {} is finite on each rank, and not after the exchange"),
    ("applied", "clipping", "clipping makes the gradient of {} NaN or infinite"),
    ("weights", "update", "the optimizer makes {} NaN or infinite, from a finite gradient"),
]


def judge(audit: Audit) -> Ruling:
    return Ruling([*_findings(audit), *_given_up(audit)], _HOLDS)


def _findings(audit: Audit) -> Iterator[Finding]:
    run = audit.main
    # Some modules give infinity on purpose, as an attention mask does.
    healthy = [one for step in audit.steps for rank in step.ranks for one in rank.micro_batches]
    harmless = {tuple(place) for one in healthy for place in one.not_finite}
    for step in run.steps:
        micro_batches = [(rank, one) for rank, own in enumerate(step.ranks) for one in own.micro_batches]
        for rank, one in micro_batches:
            if not math.isfinite(one.loss or 0):
                yield _in_forward(step.update, rank, one, harmless)
                return
        if not step.skipped and (found := _after_forward(run, step, micro_batches)):
            yield found
            return
    for rank, own in enumerate(run.ranks):  # A trainer may stop itself when it sees NaN.
        for one in own.unfinished if own.ending != "done" else ():
            if not math.isfinite(one.loss or 0) or set(map(tuple, one.not_finite)) - harmless:
                yield _in_forward(run.updates + 1, rank, one, harmless)
                return


def _given_up(audit: Audit) -> Iterator[Finding]:
    for step in audit.steps:
        for rank, own in enumerate(step.ranks):
            if not all(math.isfinite(value) for one in own.micro_batches for value in one.given_up):
                message = f"rank {rank} gets a loss of NaN or infinity, and skips that batch"
                advice = "Look at the loss: a batch with no label divides by a count of zero."
                yield Finding(step.update, "forward", message, advice, [], "skipped_batches", True)


def _in_forward(update: int, rank: int, one: MicroBatch, harmless: set[tuple[str, ...]]) -> Finding:
    module, side = next((place for place in one.not_finite if tuple(place) not in harmless), ("", ""))
    if one.calls and not one.calls[0].finite and side == "input":
        message = f"the batch of rank {rank} holds NaN or infinity"
        return Finding(update, "data", message, "Look at the data set and at how its rows are prepared.")
    if not module:
        message = f"the loss of rank {rank} is {one.loss}, though every module's output is finite"
        advice = "Look at the loss: a division by a count of zero, or the logarithm of zero."
    elif side == "output":
        message = f"{module} is the first module to give NaN or infinity, on rank {rank}"
        advice = f"Look at the forward method of {module}: its input was finite."
    else:
        message = f"{module} is the first module to be given NaN or infinity, on rank {rank}"
        advice = f"Look at the code that runs just before {module}: no earlier module made it."
    return Finding(update, "forward", message, advice)


def _after_forward(run: Run, step: Step, micro_batches: list[tuple[int, MicroBatch]]) -> Finding | None:
    for rank, one in micro_batches if not is_finite(step.whole("applied")) else ():
        if keys := _not_finite(one.own.table):  # in the order in which backward reached them
            keys = run.in_modules(keys, not_finite=step) or run.in_modules(keys)
            message = (
                f"the loss is finite, but on rank {rank} backward makes NaN or infinity in {listed(keys)}"
            )
            advice = f"Look just after {listed(keys[:1])} for a root, power or division at zero."
            return Finding(step.update, "gradient", message, advice, keys)
    for quantity, phase, words in _LATER:
        keys = _not_finite(step.whole(quantity))
        if keys and (quantity == "weights" or not is_finite(step.whole("applied"))):
            keys = run.in_modules(keys, not_finite=step) or run.in_modules(keys)
            advice = "Look for an overflow, or a division by zero, in this phase."
            return Finding(step.update, phase, words.format(listed(keys)), advice, keys)
    return None


def _not_finite(table: Mapping[str, Fingerprint]) -> list[str]:
    return [key for key, one in table.items() if not is_finite({key: one})]
