"""Where a probed battery stops and resumes its trainer."""

import re
from collections.abc import Iterator

from traingate.generate.battery_design import Design

MOST_CHECKPOINTS = 12  # in an epoch
USUAL_PERIOD = 4  # where the length of an epoch is unknown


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
