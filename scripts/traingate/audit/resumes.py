"""Which state a resume lost. Each run goes on where the one before ended; another never stopped."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from traingate.audit.compare import Divergence, named, unequal_settings, unequal_weights
from traingate.audit.fingerprints import Table, distance, size
from traingate.audit.run import RankTable, Run, Step, whole
from traingate.audit.trace import trace_of
from traingate.errors import UserError
from traingate.records.summary import State

OTHER = "other state"
STRAIGHT = "the straight run"
ADVICE = {
    "weights": "Check that the checkpoint is found, and that it is loaded into the model that trains.",
    "moments": "Save the optimizer's state_dict, and load it on every rank once the optimizer is made.",
    "rate": "Save the schedule's state_dict, or compute the rate from the restored step.",
    "rows": "Restore the epoch, the position in it, and what the sampler shuffles with.",
    "generator": "Save each rank's random state, and restore it last, after any skipping of batches.",
    "buffers": "Save the model's state_dict, which holds its buffers, and not only its parameters.",
    "average": "Save the averaged weights and their counter, and load both.",
    "scale": "Save the GradScaler's state_dict, and load it.",
    "count": "A checkpoint from the end of an epoch must lead into the next one, with all its rows.",
    OTHER: "Look for what else lasts from step to step, such as a buffer that is not persistent.",
}
_ALWAYS = ("weights", "moments", "rate", "rows", "generator")  # The other states are a trainer's own.
_EQUAL = 1e-5  # relative, for what is saved and loaded
_FOLLOWS = 1e-3  # for what is computed from weights that rounding has moved
_RATE = ("rate", "lr")
# Schedules whose position need not come back, since an offset or the rate itself may stand in for it.
_BY_RATE = re.compile("Lambda|Multiplicative|Exponential|Constant|ReduceLROnPlateau")
Item = tuple[str, str]  # a state, and the name of what holds it


@dataclass
class Loss:
    update: int
    words: str
    tensors: list[str]


@dataclass
class LostState:
    update: int
    message: str
    advice: str
    tensors: list[str]
    declarable: list[str]  # the lost states, if a user may accept them all


class Chain:
    def __init__(
        self, straight: Run, declared: Iterable[str], rel_tol: float = 0, *, without_dropout: bool = False
    ) -> None:
        self.straight, self.trace, self.rel_tol = straight, trace_of(straight), rel_tol
        self.gaps = [f"the {state} after a resume: declared as not restored" for state in declared]
        self.ignored: set[str] = set(declared)
        # Without dropout, a lost generator changes no gradient, so its state alone must tell.
        self._by_state = without_dropout and "generator" not in self.ignored
        self.on_path = True  # whether the weights still follow those of the straight run
        self.places: list[str] = []
        self._restored: set[Item] = set()  # at the first resume

    @property
    def passed(self) -> str:
        held = {*_ALWAYS, *(state for state, _ in self._restored)}
        kept = [state for state in ADVICE if state in held - self.ignored]
        return f"{', '.join(kept)}: restored after the updates {', '.join(self.places)}"

    def judge(self, first: Run, resumed: Iterable[Run]) -> LostState | None:
        if unrepeatable := self._follow(first, 0):
            self.ignored |= {"rows", "generator", *unrepeatable.keys() & {"rate"}}
            self.gaps.append(
                "training after a resume: two runs differ even without one; give the trainer a seed"
            )
        done, before = first.updates, first
        for number, run in enumerate(resumed, 1):
            self.places.append(f"{done}{self._epoch(done)}")
            found = _not_restored(run, before, done + 1)
            self.on_path &= not found
            found |= self._follow(run, done)
            if lasting := self._lasting(run, before, done):
                found.pop(OTHER, None)
            if not (found or lasting) and self.on_path:
                found = self._counts(run, done)
            which = f"the resume after update {self.places[-1]}" + f", number {number} in a row," * (
                number > 1
            )
            if failure := self._failure(lasting | found, which):
                return failure
            done, before = done + run.updates, run
        if not self.on_path:
            self.gaps.append("the gradients after a resume: they differ anyway, for the reason above")
        return None

    def on_other_ranks(self, first: Run, run: Run) -> LostState | None:
        """Rows and generators cannot be the same there, and the rate may follow the number of ranks."""
        update = first.updates + 1
        lost = _not_restored(run, first, update)
        saved, found = _lasting(first, first.updates), _lasting(run, 0)
        for item in sorted(self._restored & found.keys() & saved.keys()):
            if _differ(found[item], saved[item], _EQUAL):
                lost.setdefault(item[0], Loss(update, _in_words(item, found, saved), []))
        ranks = f"{len(run.ranks)} rank{'s' * (len(run.ranks) > 1)} in place of {len(first.ranks)}"
        return self._failure(lost, f"the resume after update {first.updates}, on {ranks},")

    def _follow(self, run: Run, done: int) -> dict[str, Loss]:
        """All that differs from the straight run, each from its first update."""
        trace = trace_of(run)
        lost: dict[str, Loss] = {}
        start = next((i for i, step in enumerate(self.straight.steps) if step.update > done), None)
        if start is None:
            raise UserError(f"{STRAIGHT} has no update after {done}: nothing to compare")
        weights = self.trace.steps[start - 1].weights if start else self.trace.initial
        divergence = Divergence(trace, replace(self.trace, initial=weights), STRAIGHT, self.rel_tol)
        for index, (step, ours) in enumerate(zip(run.steps, trace.steps, strict=True), start):
            if index == len(self.straight.steps):
                break
            theirs, update = self.trace.steps[index], done + step.update
            differs = divergence.step(ours, theirs) if self.on_path else None
            words, keys = unequal_settings(ours, theirs)
            if words:
                lost.setdefault("rate", Loss(update, f"{words} {STRAIGHT}", keys))
            if ours.rows != theirs.rows and not _same_indices(step, self.straight.steps[index]):
                lost.setdefault("rows", Loss(update, self._other_rows(ours.rows, update), []))
            may_matter = differs or not self.on_path or self._by_state
            if may_matter and (names := self._other_generators(step, index)):
                lost.setdefault("generator", Loss(update, f"{names} draws other random numbers", []))
            if differs and not lost:
                lost[OTHER] = Loss(update, differs.message, differs.tensors)
            self.on_path &= not differs and not lost
        due = min(self.straight.updates - done, run.wanted or self.straight.updates)
        if not lost.keys() - self.ignored and (run.updates < due or not run.ended):
            lost[OTHER] = Loss(done + run.updates + 1, f"it ends, though {STRAIGHT} goes on", [])
        return lost

    def _lasting(self, run: Run, before: Run, done: int) -> dict[str, Loss]:
        """What is made anew within an update or two, such as a cache, is not lost."""
        saved, found = _lasting(before, before.updates), _lasting(run, 0)
        last = min(run.updates, self.straight.updates - done)
        wanted, later = _lasting(self.straight, done + last), _lasting(run, last)
        lost: dict[str, list[str]] = {}
        saved.pop(_RATE, None)
        if _RATE in wanted and _RATE in later and _differ(later[_RATE], wanted[_RATE], _EQUAL):
            lost["rate"] = [f"after update {done + last}, the rate is not that of {STRAIGHT}"]
        # A copy that never moves, as DPO's reference, is no average, and its holder's numbers count nothing.
        copies = [item for item in wanted if item[0] == "average" and isinstance(wanted[item][0], np.ndarray)]
        averages = any(_changes(self.straight, item) for item in copies)
        for item in sorted(saved.keys() & wanted.keys() & later.keys()):
            if item[0] == "average" and not averages and item not in copies:
                continue
            differs = item not in found or _differ(found[item], saved[item], _EQUAL)
            if not differs and len(self.places) == 1:
                self._restored.add(item)
            is_number = not isinstance(saved[item][0], np.ndarray)
            if is_number and not _changes(self.straight, item):
                continue
            if item[1].endswith(".last_epoch") and (
                _BY_RATE.match(item[1]) or later[item] == found.get(item)
            ):
                continue
            if differs and item in found and _differ(later[item], wanted[item], _EQUAL):
                lost.setdefault(item[0], []).append(_in_words(item, found, saved))
            elif self.on_path and not is_number and _differ(later[item], wanted[item], _FOLLOWS):
                lost.setdefault(item[0], []).append(f"{item[1]} goes on otherwise than in {STRAIGHT}")
        return {
            state: Loss(done + 1, "; ".join(words[:2]) + _and_more(words[2:]), [])
            for state, words in lost.items()
        }

    def _counts(self, run: Run, done: int) -> dict[str, Loss]:
        """An epoch that is skipped or repeated changes no update, only how many there will be."""
        wanted = {
            one["update"]: one.get("counters", {})
            for one in self.straight.ranks[0].records.get("checkpoint", [])
        }
        for checkpoint in run.ranks[0].records.get("checkpoint", []):
            update = done + checkpoint["update"]
            for name, count in checkpoint.get("counters", {}).items():
                if count != (right := wanted.get(update, {}).get(name, count)):
                    words = f"the checkpoint of update {update} has {name} {count}, and {right} in {STRAIGHT}"
                    return {"count": Loss(done + 1, words, [])}
        return {}

    def _other_rows(self, rows: str, update: int) -> str:
        seen = [moment.update for moment in self.trace.steps if moment.rows == rows]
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
        number, ends = place_of(self.straight, done)
        return f" ({'at the end of' if ends else 'inside'} epoch {number})" * (number > 0)

    def _failure(self, found: dict[str, Loss], which: str) -> LostState | None:
        if not (lost := {state: loss for state, loss in found.items() if state not in self.ignored}):
            return None
        states = sorted(lost, key=lambda state: lost[state].update)
        names = " and ".join(state if state == OTHER else f"the {state}" for state in states)
        return LostState(
            lost[states[0]].update,
            f"{which} loses {names}: {'; '.join(lost[state].words for state in states)}",
            " ".join(ADVICE[state] for state in states),
            lost[states[0]].tensors,
            states if set(states) <= set(get_args(State)) else [],
        )


def place_of(run: Run, done: int) -> tuple[int, bool]:
    """The epoch, and whether it ends there. Fetching ahead leaves an epoch's last update no batch."""
    begun: dict[int, int] = {}  # each epoch's first update
    for step in run.steps:
        for batch in step.ranks[0].batches[:1]:
            begun.setdefault(batch["epoch"], step.update)
    return sum(first <= done for first in begun.values()), done + 1 in begun.values()


def _same_indices(step: Step, other: Step) -> bool:
    """Then the rows differ only in how they were prepared, as by a random augmentation."""
    ours, theirs = (
        [batch.get("indices") for rank in one.ranks for batch in rank.batches] for one in (step, other)
    )
    return bool(ours) and all(ours) and ours == theirs


def _not_restored(run: Run, before: Run, update: int) -> dict[str, Loss]:
    dtypes = {key: tensor.dtype for key, tensor in run.tensors.items()}
    lost: dict[str, Loss] = {}
    weights = (
        [rank.initial for rank in run.ranks],
        [rank.tables["weights"] for rank in before.steps[-1].ranks],
    )
    if not run.initial.keys() & whole(weights[1]).keys():
        raise UserError("the resumed run trains none of the tensors that were saved")
    for where, found, saved in _paired(weights):
        shared = {key: one for key, one in saved.items() if key in found}
        if keys := unequal_weights({key: found[key] for key in shared}, shared, dtypes):
            words = f"{named(keys, len(shared))} had other values when saved{where}"
            lost.setdefault("weights", Loss(update, words, keys))
    latest = {step.optimizer: step for step in before.steps}.values()
    for step in (step for step in run.steps if step.update == 1):
        held = step.ranks[0].settings.keys()
        earlier = next((one for one in latest if one.ranks[0].settings.keys() == held), before.steps[-1])
        states = (
            [rank.tables["restored"] for rank in step.ranks],
            [rank.tables["state"] for rank in earlier.ranks],
        )
        for where, found, saved in _paired(states):
            types = {key: dtypes.get(_tensor(key), "") for key in saved}
            if keys := unequal_weights({key: found[key] for key in saved if key in found}, saved, types):
                words = f"{named(keys, len(saved))} of the optimizer had other values when saved"
                words = words if found else "the optimizer starts with no state"
                lost.setdefault(
                    "moments", Loss(update, words + where, list(dict.fromkeys(map(_tensor, keys))))
                )
    return lost


def _paired(sides: tuple[list[RankTable], list[RankTable]]) -> list[tuple[str, Table, Table]]:
    """The whole, and then rank by rank where the ranks are as many, since only some may have lost it."""
    pairs = [("", whole(sides[0]), whole(sides[1]))]
    if len(sides[0]) == len(sides[1]):
        pairs += [
            (f" on rank {n}", {**a.table}, {**b.table}) for n, (a, b) in enumerate(zip(*sides, strict=True))
        ]
    return pairs


def _tensor(state: str) -> str:
    return state.rpartition("/")[0]


def _lasting(run: Run, update: int) -> dict[Item, list[Any]]:
    """Several things may share a name. A copy counts as rank 0 holds it, which is what is saved."""
    found: dict[Item, list[Any]] = {}
    shards: dict[Item, dict[str, Any]] = {}
    for number, rank in enumerate(run.ranks):
        for record in (record for record in rank.records.get("lasting", []) if record["update"] == update):
            for one in record["items"]:
                item, value = (one["state"], one["name"]), one.get("number", np.array(one.get("values")))
                if one.get("part"):
                    shards.setdefault(item, {})[one["part"]] = value
                elif not number:
                    found.setdefault(item, []).append(value)
    for item, parts in shards.items():
        found.setdefault(item, []).append(sum(parts.values()))
    return found


def _differ(values: list[Any], wanted: list[Any], share: float) -> bool:
    def is_near(one: Any, other: Any) -> bool:
        if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
            return distance(one, other) <= share * size(other) or np.array_equal(one, other, equal_nan=True)
        return (
            type(one) is not np.ndarray
            and type(other) is not np.ndarray
            and bool(np.isclose(one, other, rtol=1e-6, atol=0, equal_nan=True))
        )

    return not all(any(is_near(one, other) for one in values) for other in wanted)


def _changes(run: Run, item: Item) -> bool:
    """A number that stands still is a setting, or belongs to this process, as its first step does."""
    values = [_lasting(run, record["update"]).get(item) for record in run.ranks[0].records.get("lasting", [])]
    return item[0] != "average" or len({str(value) for value in values if value}) > 1


def _and_more(others: list[str]) -> str:
    return f", and so for {len(others)} more" * bool(others)


def _in_words(item: Item, found: dict[Item, list[Any]], saved: dict[Item, list[Any]]) -> str:
    if isinstance(saved[item][0], np.ndarray):
        return f"{item[1]} had other values when saved"
    return f"{item[1]} is {found[item][0]:g}, and was {saved[item][0]:g} when saved"
