"""Every micro-batch of an update counts, once, and together they weigh as one batch does."""

from collections import Counter
from collections.abc import Iterator
from statistics import mode

from traingate.audit.balance import Balance, balances
from traingate.audit.findings import Finding, Phase, listed, times
from traingate.audit.subject import Subject

PASSED = "each update uses all of its micro-batches, and no others"


def reason_to_skip(subject: Subject) -> str | None:
    return None if subject.balances and not subject.is_pipeline else ""


def findings(subject: Subject) -> Iterator[Finding]:
    for optimizer in {balance.step.optimizer for balance in subject.balances.values()}:
        own = [balance for balance in subject.balances.values() if balance.step.optimizer == optimizer]
        yield from _lost_or_foreign(subject, own)
        # Clipping by hand, or dividing by a count, gives each update a factor of its own.
        if max(abs(balance.factor / own[0].factor - 1) for balance in own) < subject.floor:
            yield from _weights([balance for balance in own if not balance.foreign] or own)
            if optimizer not in subject.scale_known:
                yield from _scale_of_the_exchange(subject, own[0])
    for step in subject.steps:
        for rank, done in enumerate(step.ranks):
            for modules in (one.recomputed for one in done.passes if one.recomputed):
                message = (
                    f"activation checkpointing recomputes {listed(modules[:1])} differently, on rank {rank}"
                )
                advice = "Keep preserve_rng_state on, and change no state in a checkpointed forward."
                yield Finding(step.update, "gradient", message, advice)


def _micro_batches(balance: Balance) -> int:
    """Two losses on one batch, as a GAN has them, are one micro-batch."""
    own = balance.step.ranks[0]
    if len({tuple(row for call in one.calls for row in call.rows) for one in own.passes}) < len(own.passes):
        return 1
    fetched = Counter(batch["loader"] for batch in own.batches)
    same_line = len({one.site for one in own.passes}) == 1
    several = max(fetched.values()) >= len(own.passes) if fetched else same_line
    return len(own.passes) if several else 1


def _lost_or_foreign(subject: Subject, own: list[Balance]) -> Iterator[Finding]:
    """Once may be a warm-up or an epoch's remainder; a fault recurs."""
    lost = [balance for balance in own if balance.dropped and _micro_batches(balance) > 1]
    if len(lost) > len(own) / 2:
        kept = len(lost[0].passes[0])
        message = (
            f"only the last {kept} of {kept + lost[0].dropped} accumulated micro-batches reach the optimizer"
        )
        advice = "Call zero_grad once for each update, not for each micro-batch."
        yield Finding(lost[0].step.update, "gradient", message, advice, list(lost[0].got), "kept_gradients")
    steps = Counter(step.optimizer for step in subject.steps)
    foreign = [balance for balance in own if balance.foreign]
    # An optimizer that steps less often than another gathers its gradient meanwhile, on purpose.
    if len(foreign) > len(own) / 2 and (len(own) >= max(steps.values()) - 1 or _mixes_losses(foreign[-1])):
        message = f"the gradient of {listed(foreign[0].got)} also holds that of another optimizer's loss"
        advice = "Call zero_grad just before this optimizer's own backward, or detach the other loss's input."
        yield Finding(
            foreign[0].step.update, "gradient", message, advice, list(foreign[0].got), "kept_gradients"
        )


def _mixes_losses(balance: Balance) -> bool:
    return len({one.site for one in balance.passes[0]}) > 1


def _weights(own: list[Balance]) -> Iterator[Finding]:
    usual = mode(len(balance.passes[0]) for balance in own)
    full = [balance for balance in own if len(balance.passes[0]) == usual and balance.weight]
    if not full or not (weight := full[0].weight):
        return
    if usual > 1 and abs(weight / usual - 1) < 0.01 and _micro_batches(full[-1]) == usual:
        message = f"the gradient is {times(usual)} a batch's: the accumulated micro-batches' means are summed"
        advice = "Divide each loss by the number of micro-batches."
        yield Finding(full[0].step.update, "gradient", message, advice, list(full[0].got), "summed")
        return
    for balance in own:
        count = len(balance.passes[0])
        if (
            count < usual == _micro_batches(full[-1])
            and balance.weight
            and abs(balance.weight / weight - count / usual) < 0.01
        ):
            message = (
                f"the gradient is {times(count / usual)} a batch's: this update accumulates only {count} "
                f"of the usual {usual} micro-batches, and still divides by {usual}"
            )
            advice = "Divide by the number of micro-batches that the update really has."
            yield Finding(
                balance.step.update, "gradient", message, advice, list(balance.got), "mean_of_means"
            )


def _scale_of_the_exchange(subject: Subject, balance: Balance) -> Iterator[Finding]:
    """Without a reference: a sum over the ranks is right only if each loss was divided beforehand."""
    alone = balances(subject.alone, subject.keys, subject.floor) if subject.alone else {}
    other = next((one for one in alone.values() if one.step.optimizer == balance.step.optimizer), None)
    if other and balance.weight and other.weight:
        factor, against = balance.weight / other.weight, "that of one process"
    elif balance.weight and abs(balance.weight - 1) < 0.01:
        return
    else:
        factor, against = balance.factor / (other.factor if other else 1), "the mean over the ranks"
        # The two ran on other rows, so their losses can only roughly show that each rank's is its share.
        ours, theirs = balance.step.loss, other and other.step.loss
        if ours and theirs and abs(factor - 1) > 0.01 and abs(factor * ours / theirs - 1) < 0.2:
            subject.not_covered.append("the gradient's overall size: the ranks add up shares of one loss")
            return
    if subject.ranks > 1 and min(abs(factor / subject.ranks - 1), abs(factor * subject.ranks - 1)) < 0.01:
        phase: Phase = "gradient" if abs(balance.factor - 1) < 0.01 else "reduction"
        advice = "Divide by the number of ranks exactly once. DDP and FSDP do it themselves."
        message = f"the gradient is {times(factor)} {against}"
        yield Finding(balance.step.update, phase, message, advice, list(balance.got), "summed")
