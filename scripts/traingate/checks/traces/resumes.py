"""Which state a resume lost. Each run goes on where the one before ended; another never stopped."""

from dataclasses import replace
from typing import get_args

from traingate.audit.run import Run, Step
from traingate.checks.outcome import Missing, Outcome
from traingate.checks.traces.divergence import Divergence, unequal_settings
from traingate.checks.traces.restored import Loss, not_restored
from traingate.checks.traces.trace import trace_of
from traingate.config.battery import State

OTHER = "other state"
STRAIGHT = "the straight run"
ADVICE = {
    "weights": "Check that the checkpoint is found, and that it is loaded into the model that trains.",
    "moments": "Save the optimizer's state_dict, and load it on every rank once the optimizer is made.",
    "rate": "Save the schedule's state_dict, or compute the rate from the restored step.",
    "rows": "Restore the epoch, the position in it, and what the sampler shuffles with.",
    "generator": "Save each rank's random state, and restore it last, after any skipping of batches.",
    OTHER: "Look for what else lasts from step to step, such as buffers, a loss scale or an average.",
}


class Chain:
    def __init__(self, straight: Run, declared: list[str], rel_tol: float) -> None:
        self.straight, self.trace, self.rel_tol = straight, trace_of(straight), rel_tol
        self.gaps = [f"the {state} after a resume: declared as not restored" for state in declared]
        self.ignored: set[str] = set(declared)
        self.on_path = True  # whether the weights still follow those of the straight run

    def judge(self, first: Run, resumed: list[Run]) -> Outcome:
        if unrepeatable := self._follow(first, 0):
            self.ignored |= {"rows", "generator", *unrepeatable.keys() & {"rate"}}
            self.gaps.append(
                "training after a resume: two runs differ even without one; give the trainer a seed"
            )
        done, before, places = first.updates, first, []
        for number, run in enumerate(resumed, 1):
            places.append(f"{done}{self._epoch(done)}")
            restored = not_restored(run, before, done + 1)
            self.on_path &= not restored
            found = restored | self._follow(run, done)
            if lost := {state: loss for state, loss in found.items() if state not in self.ignored}:
                return _failure(
                    lost,
                    f"the resume after update {places[-1]}" + f", number {number} in a row," * (number > 1),
                )
            done, before = done + run.updates, run
        if not self.on_path:
            self.gaps.append("the gradients after a resume: they differ anyway, for the reason above")
        kept = [state for state in ADVICE if state not in (*self.ignored, OTHER)]
        words = f"{', '.join(kept)}: restored after the updates {', '.join(places)}"
        return Outcome("pass", words, not_covered=self.gaps)

    def _follow(self, run: Run, done: int) -> dict[str, Loss]:
        """All that differs from the straight run, each from its first update."""
        trace = trace_of(run)
        lost: dict[str, Loss] = {}
        start = next((i for i, step in enumerate(self.straight.steps) if step.update > done), None)
        if start is None:
            raise Missing(f"{STRAIGHT} has no update after {done}: nothing to compare")
        weights = self.trace.moments[start - 1].weights if start else self.trace.initial
        divergence = Divergence(trace, replace(self.trace, initial=weights), STRAIGHT, self.rel_tol)
        for index, (step, ours) in enumerate(zip(run.steps, trace.moments, strict=True), start):
            if index == len(self.straight.steps):
                break
            theirs, update = self.trace.moments[index], done + step.update
            differs = divergence.step(ours, theirs) if self.on_path else None
            words, keys = unequal_settings(ours, theirs)
            if words:
                lost.setdefault("rate", Loss(update, f"{words} {STRAIGHT}", keys))
            if ours.rows != theirs.rows and not _same_indices(step, self.straight.steps[index]):
                lost.setdefault("rows", Loss(update, self._other_rows(ours.rows, update), []))
            if (differs or not self.on_path) and (names := self._other_generators(step, index)):
                lost.setdefault("generator", Loss(update, f"{names} draws other random numbers", []))
            if differs and not lost:
                lost[OTHER] = Loss(update, differs.words, differs.tensors)
            self.on_path &= not differs and not lost
        due = min(self.straight.updates - done, run.wanted or self.straight.updates)
        if not lost.keys() - self.ignored and (run.updates < due or not run.ended):
            lost[OTHER] = Loss(done + run.updates + 1, f"it ends, though {STRAIGHT} goes on", [])
        return lost

    def _other_rows(self, rows: str, update: int) -> str:
        seen = [moment.update for moment in self.trace.moments if moment.rows == rows]
        return f"update {update} gets " + (f"the rows of update {seen[0]}" if seen else "other rows")

    def _other_generators(self, step: Step, index: int) -> str:
        """Only one that moves at every step counts: an unused one is often not seeded at all."""
        nearby = self.straight.steps[max(0, index - 2) :][:4]
        names = {
            name
            for rank, (ours, theirs) in enumerate(
                zip(step.ranks, self.straight.steps[index].ranks, strict=False)
            )
            for name, state in theirs.generator.items()
            if ours.generator.get(name) != state
            and len({one.ranks[rank].generator.get(name) for one in nearby})
            >= max(2, len({one.update for one in nearby}))
        }
        return " and ".join(sorted(names))

    def _epoch(self, done: int) -> str:
        """A loader that fetches ahead gives an epoch's last update no batch of its own."""
        begun: dict[int, int] = {}  # each epoch's first update
        for step in self.straight.steps:
            for batch in step.ranks[0].batches[:1]:
                begun.setdefault(batch["epoch"], step.update)
        number = sum(first <= done for first in begun.values())
        return f" ({'at the end of' if done + 1 in begun.values() else 'inside'} epoch {number})" * (
            number > 0
        )


def _same_indices(step: Step, other: Step) -> bool:
    """Then the rows differ only in how they were prepared, as by a random augmentation."""
    ours, theirs = (
        [batch.get("indices") for rank in one.ranks for batch in rank.batches] for one in (step, other)
    )
    return bool(ours) and all(ours) and ours == theirs


def _failure(lost: dict[str, Loss], which: str) -> Outcome:
    states = sorted(lost, key=lambda state: lost[state].update)
    first = lost[states[0]]
    listed = " and ".join(state if state == OTHER else f"the {state}" for state in states)
    advice = " ".join(ADVICE[state] for state in states)
    if set(states) <= set(get_args(State)):
        advice += f" If that is accepted, declare `not_restored: [{', '.join(states)}]`."
    words = f"{which} loses {listed}: {'; '.join(lost[state].words for state in states)}"
    return Outcome(
        "fail",
        words,
        first.update,
        details={"phase": "resume", "tensors": first.tensors[:20], "advice": advice},
    )
