"""Every micro-batch of an update counts, once, and together they weigh as one batch does."""

from collections import Counter
from collections.abc import Iterator
from statistics import mode

from traingate.audit.context import Audit
from traingate.audit.findings import Choice, Finding, Phase, Ruling, listed, times
from traingate.audit.gradients import Gradients

TITLE = "Every micro-batch counts once"
_HOLDS = "each update uses all of its micro-batches, and no others"


def judge(audit: Audit) -> Ruling:
    if audit.layout.is_pipeline or not audit.gradients:
        return Ruling()
    return Ruling(list(_findings(audit)), _HOLDS)


def _findings(audit: Audit) -> Iterator[Finding]:
    for optimizer in {gradients.step.optimizer for gradients in audit.gradients.values()}:
        own = [gradients for gradients in audit.gradients.values() if gradients.step.optimizer == optimizer]
        yield from _lost_or_foreign(audit, own)
        # Clipping by hand, or dividing by a count, gives each update a factor of its own.
        if max(abs(gradients.factor / own[0].factor - 1) for gradients in own) < audit.floor:
            yield from _weights([gradients for gradients in own if not gradients.foreign] or own)
            if not audit.alone:
                yield from _scale_of_the_exchange(audit, own[0])
    for step in audit.steps:
        for rank, done in enumerate(step.ranks):
            for modules in (one.recomputed for one in done.micro_batches if one.recomputed):
                message = (
                    f"activation checkpointing recomputes {listed(modules[:1])} differently, on rank {rank}"
                )
                advice = "Keep preserve_rng_state on, and change no state in a checkpointed forward."
                yield Finding(step.update, "gradient", message, advice)


def _micro_batches(gradients: Gradients) -> int:
    """Two losses on one batch, as a GAN has them, are one micro-batch."""
    own = gradients.step.ranks[0]
    if len({tuple(row for call in one.calls for row in call.rows) for one in own.micro_batches}) < len(
        own.micro_batches
    ):
        return 1
    fetched = Counter(batch["loader"] for batch in own.batches)
    same_line = len({one.site for one in own.micro_batches}) == 1
    several = max(fetched.values()) >= len(own.micro_batches) if fetched else same_line
    return len(own.micro_batches) if several else 1


def _lost_or_foreign(audit: Audit, own: list[Gradients]) -> Iterator[Finding]:
    """Once may be a warm-up or an epoch's remainder; a fault recurs."""
    lost = [gradients for gradients in own if gradients.dropped and _micro_batches(gradients) > 1]
    if len(lost) > len(own) / 2:
        kept = len(lost[0].micro_batches[0])
        message = (
            f"only the last {kept} of {kept + lost[0].dropped} accumulated micro-batches reach the optimizer"
        )
        advice = "Call zero_grad once for each update, not for each micro-batch."
        yield Finding(lost[0].step.update, "gradient", message, advice, list(lost[0].got), "kept_gradients")
    steps = Counter(step.optimizer for step in audit.steps)
    foreign = [gradients for gradients in own if gradients.foreign]
    # An optimizer that steps less often than another gathers its gradient meanwhile, on purpose.
    if len(foreign) > len(own) / 2 and (len(own) >= max(steps.values()) - 1 or _mixes_losses(foreign[-1])):
        message = f"the gradient of {listed(foreign[0].got)} also holds that of another optimizer's loss"
        advice = "Call zero_grad just before this optimizer's own backward, or detach the other loss's input."
        yield Finding(
            foreign[0].step.update, "gradient", message, advice, list(foreign[0].got), "kept_gradients"
        )


def _mixes_losses(gradients: Gradients) -> bool:
    return len({one.site for one in gradients.micro_batches[0]}) > 1


def _weights(own: list[Gradients]) -> Iterator[Finding]:
    usual = mode(len(gradients.micro_batches[0]) for gradients in own)
    full = [gradients for gradients in own if len(gradients.micro_batches[0]) == usual and gradients.weight]
    if not full or not (weight := full[0].weight):
        return
    if usual > 1 and abs(weight / usual - 1) < 0.01 and _micro_batches(full[-1]) == usual:
        message = f"the gradient is {times(usual)} a batch's: the accumulated micro-batches' means are summed"
        advice = "Divide each loss by the number of micro-batches."
        yield Finding(full[0].step.update, "gradient", message, advice, list(full[0].got), "summed")
        return
    for gradients in own:
        count = len(gradients.micro_batches[0])
        if (
            count < usual == _micro_batches(full[-1])
            and gradients.weight
            and abs(gradients.weight / weight - count / usual) < 0.01
        ):
            message = (
                f"the gradient is {times(count / usual)} a batch's: this update accumulates only {count} "
                f"of the usual {usual} micro-batches, and still divides by {usual}"
            )
            advice = "Divide by the number of micro-batches that the update really has."
            yield Finding(
                gradients.step.update, "gradient", message, advice, list(gradients.got), "mean_of_means"
            )


def _scale_of_the_exchange(audit: Audit, gradients: Gradients) -> Iterator[Finding]:
    """With no second layout: the ranks' means must add up to one mean."""
    factor = gradients.weight
    if not factor or audit.ranks == 1 or _mixes_losses(gradients):
        return
    if min(abs(factor / audit.ranks - 1), abs(factor * audit.ranks - 1)) < 0.01:
        phase: Phase = "gradient" if abs(gradients.factor - 1) < 0.01 else "reduction"
        advice = "Divide by the number of ranks exactly once. DDP and FSDP do it themselves."
        message = f"the gradient is {times(factor)} the mean over the ranks"
        choice: Choice | None = "summed" if factor > 1 else None
        yield Finding(gradients.step.update, phase, message, advice, list(gradients.got), choice)
