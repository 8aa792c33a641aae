"""How long a battery's runs are, where they are resumed, and what they cannot show about a trainer."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from traingate.config.battery import Battery

EPOCHS = 2.5
FEWEST_STEPS = 40
FEWEST_PROBED_STEPS = 20
ROWS_EACH = 4  # of a micro-batch, where the batch is not given
LONG_RUN = 4  # times as many steps
MOST_CHECKPOINTS = 12  # in an epoch
USUAL_PERIOD = 4  # where the length of an epoch is unknown


@dataclass
class Design:
    battery: Battery
    logs_by_stage: bool  # whether one stage's metrics can be told from another's

    def __post_init__(self) -> None:
        battery = self.battery
        flags, given = battery.flags, battery.model_fields_set
        ranks = [2] if battery.probe and "ranks" not in given else battery.ranks
        self.ranks = sorted(set(ranks) - {1})  # those that are compared with one rank
        self.accumulates = bool(flags.accumulation or flags.global_accumulation)
        self.accumulation = battery.accumulation if self.accumulates else 1
        self.batch = battery.batch or ROWS_EACH * self.accumulation * math.lcm(*self.ranks)
        self.loss = (
            None if battery.probe and "loss" not in battery.logs.model_fields_set else battery.logs.loss
        )

        whole, rest = divmod(battery.train_rows or 0, self.batch)
        self.last_batch = 0 if battery.drop_last else rest  # 0 where no batch is short
        self.epoch_steps = battery.epoch_steps or whole + bool(self.last_batch)  # 0 where unknown
        fewest = FEWEST_PROBED_STEPS if battery.probe else FEWEST_STEPS
        self.steps = battery.steps or max(fewest, math.ceil(EPOCHS * self.epoch_steps))
        self.long_steps = LONG_RUN * self.steps if flags.steps or flags.stop else None
        self.uneven_ranks = [n for n in self.ranks if self.batch % n or self.last_batch % n]

        # Early in an epoch, so that the first steps after the resume are not also the next epoch's first.
        half, epoch = self.steps // 2, self.epoch_steps or self.steps
        early = half // epoch * epoch + max(1, epoch // 3)
        self.resume_step = early if early <= self.steps - 4 else half

    @property
    def why_no_resume(self) -> str:
        if missing := [name for name in ("stop", "save", "resume") if not getattr(self.battery.flags, name)]:
            return f"`flags` has no {', '.join(missing)}"
        return (
            "" if self.logs_by_stage else "every stage writes the same metrics file; put {stage} in its path"
        )

    @property
    def logged_after_resumes(self) -> list[str]:
        logs = self.battery.logs
        named = (self.loss, logs.grad_norm, logs.test_loss, logs.test_accuracy)
        return [name for name in named if name and self.logs_by_stage]

    def not_covered(self) -> Iterator[str]:
        battery, logs, epoch = self.battery, self.battery.logs, self.epoch_steps
        no_rows = "" if epoch else "`train_rows` is not given"
        short = "" if epoch < self.steps else "`steps` ends within the first epoch"
        mid_epoch = (
            epoch and self.resume_step % epoch and (self.resume_step // epoch + 1) * epoch < self.steps
        )
        even_test = self.ranks and battery.test_rows and not any(battery.test_rows % n for n in self.ranks)
        gaps = {
            "several ranks": not self.ranks and "`ranks` has only 1",
            "accumulation": self.accumulation == 1
            and ("`accumulation` is 1" if self.accumulates else "`flags` has no accumulation"),
            "gradient norms": not logs.grad_norm and "`logs` has no grad_norm; Adam hides a wrong scale",
            "uneven shards": self.ranks
            and not self.uneven_ranks
            and "every batch divides by every count in `ranks`",
            "the loss on uneven shards": battery.local_loss
            and self.uneven_ranks
            and "each rank logs its own",
            "an uneven last batch": no_rows or short or (not self.last_batch and "no batch is short"),
            "an epoch boundary": no_rows or short,
            "identical weights": self.ranks
            and not (battery.weights or logs.checksum)
            and "no `weights` or `logs.checksum`",
            "resume": self.why_no_resume,
            "a mid-epoch resume into the next epoch": not (self.why_no_resume or mid_epoch)
            and (no_rows or "the epochs are too long or too short for `steps`"),
            "evaluation counts": not logs.test_rows and "`logs` has no test_rows",
            "evaluation values": not (logs.test_loss or logs.test_accuracy)
            and "`logs` has no test_loss or test_accuracy",
            "uneven evaluation shards": even_test and "`test_rows` divides by every count in `ranks`",
            "step time": not logs.step_time and "`logs` has no step_time",
            "the number of gradient exchanges": self.ranks
            and self.accumulation > 1
            and not logs.reductions
            and "`logs` has no reductions",
            "memory growth": not self.long_steps and "`flags` has no steps or stop",
        }
        return (f"{what}: {why}" for what, why in gaps.items() if why)


class Resumes:
    """Twice in the first epoch, since a second resume can lose what the first kept; inside the second epoch,
    since a new process begins with the first one's order; and at the end of that epoch."""

    def __init__(self, design: Design) -> None:
        self.battery, self.epoch = design.battery, design.epoch_steps
        self.period = period = self.battery.checkpoint_every or _period(self.epoch)
        if self.epoch:
            step = max(1, self.epoch // 3 // period) * period
            wanted = {step, 2 * step, (self.epoch // period + 1) * period}
            wanted |= {2 * self.epoch} if 2 * self.epoch % period == 0 else set()
        else:
            wanted = {period, 2 * period, (design.steps * 3 // 4) // period * period}
        self.steps = sorted(step for step in wanted if 0 < step < design.steps - 1)

    @property
    def why_none(self) -> str:
        battery, flags = self.battery, self.battery.flags
        if flags.resume is None:
            return "`flags` has no resume"
        if not (flags.save_every or battery.checkpoint_every or (flags.stop and flags.save)):
            return "give `flags.save_every`, or `checkpoint_every` if the trainer's period is fixed"
        if self.takes_a_path and not (battery.checkpoint or flags.save):
            return "`checkpoint` does not give the path for `flags.resume`"
        return "" if self.steps else "`steps` ends before the first checkpoint"

    @property
    def takes_a_path(self) -> bool:
        return any("{}" in word for word in self.battery.flags.resume or [])

    def path(self, stage: str, step: int) -> str:
        values = {"step": step, "epoch": (step - 1) // self.epoch if self.epoch else 0}
        written = self.battery.checkpoint or "{{ case_dir }}/checkpoint_{stage}"
        numbered = re.sub(
            r"\{(step|epoch)(?::(\d*d?))?\}", lambda m: format(values[m[1]], m[2] or ""), written
        )
        return numbered.replace("{stage}", stage)

    def not_covered(self) -> Iterator[str]:
        if self.why_none:
            yield f"resume: {self.why_none}"
            return
        if not self.epoch:
            yield "resumes placed in the first and the second epoch: give `epoch_steps`"
            return
        places = {(step // self.epoch + 1, step % self.epoch > 0) for step in self.steps}
        wanted = {
            "a resume inside the first epoch": (1, True) in places,
            "a resume inside a later epoch": any(number > 1 and inside for number, inside in places),
            "a resume at the end of an epoch": not all(inside for _, inside in places),
            "a second resume in a row": len(self.steps) > 1,
        }
        why = f"no checkpoint falls there, at one in {self.period} updates and {self.epoch} updates an epoch"
        yield from (f"{what}: {why}" for what, covered in wanted.items() if not covered)


def _period(epoch: int) -> int:
    """One period for every run, since some trainers evaluate when they save, and so draw random numbers."""
    if not epoch:
        return USUAL_PERIOD
    parts = next((parts for parts in range(3, MOST_CHECKPOINTS + 1) if epoch % parts == 0), 3)
    return max(1, epoch // parts)
