"""An evaluation counts each row once, reports what one process would, and leaves training as it was."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import isclose
from typing import Any

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, Ruling, listed
from traingate.audit.fingerprints import distance, size
from traingate.audit.noise import FLOOR
from traingate.audit.run import Run
from traingate.audit.starts import Start

TITLE = "Evaluation is that of one process"
Record = dict[str, Any]
Label = tuple[str, str]  # a line's first word, and the words before the number
_HELD_OUT = re.compile("val|test|dev", re.IGNORECASE)
_UNMOVED = {"float32": 1e-5, "float64": 1e-5}  # relative; an optimizer may swap its average in and out
_SPOILED = 0.02  # the least change that spoiled weights make
_TASKS = {"regroup": "the ranks' batches", "join": "the ranks' batches joined", "spoil": "spoiled weights"}
_NUMBERS = "the evaluation's numbers"


@dataclass
class Reading:
    """One held-out data set, as all ranks of a run evaluated it."""

    ranks: list[Record]
    usual: set[Label]  # of measures that training prints too
    trims: bool  # whether a framework expects the last batch to have a certain length
    rough: list[str]  # measures that a framework takes as a mean over batches

    @property
    def indices(self) -> Counter[int] | None:
        if not all(one.get("whole") and one["batches"] for one in self.ranks):
            return None
        shards = {tuple(row for batch in one["batches"] for row in batch) for one in self.ranks}
        return Counter(row for shard in shards for row in shard)

    @property
    def rows(self) -> set[str]:
        return {row for one in self.ranks for row in one["rows"]}

    @property
    def measures(self) -> dict[Label, list[tuple[float, float]]]:
        """Each value that any rank gave, with one unit of its last digit."""
        unwanted = self.usual | {(line, label) for one in self.ranks for line, label, *_ in one["running"]}
        found: dict[Label, list[tuple[float, float]]] = {}
        for line, label, value, unit in (measure for one in self.ranks for measure in one["measures"]):
            is_training = line.lower().startswith("train") and not _HELD_OUT.search(label)
            if (line, label) not in unwanted and not is_training:
                found.setdefault((line, label), []).append((value, unit))
        # In "loss=0.5 test_loss=0.7 accuracy=0.8", what precedes the first held-out measure is training's.
        first = next((at for at, (_, label) in enumerate(found) if _HELD_OUT.search(label)), 0)
        return dict(list(found.items())[first:])

    def ranks_differ(self, kind: str) -> bool:
        first, *others = (one[kind] for one in self.ranks)
        return any(
            _moved(first[name], one[name], 1e-5) for one in others for name in first.keys() & one.keys()
        )

    def value(self, label: Label) -> float:
        return self.measures[label][0][0]

    def agrees(self, other: "Reading", label: Label) -> bool:
        types = {kind for one in self.ranks for kind in one["types"]}
        share = max(FLOOR.get(kind, 0) for kind in ("float32", *types)) / 10
        return any(
            abs(ours - theirs) <= 1.001 * max(unit, other_unit) * (unit < 1) + share * abs(theirs)
            for ours, unit in self.measures[label]
            for theirs, other_unit in other.measures[label]
        )


def judge(audit: Audit) -> Ruling:
    run = audit.main
    ruling = Ruling([*_moved_state(run), *_reseeded(run)])
    if not (readings := _readings(run)):
        words = f"the audit saw none in {run.updates} updates"
        words += ", nor at the end of an epoch that it cut short" * bool(
            run.ranks[0].records.get("overtime", [])
        )
        ruling.left_out.append(f"evaluation: {words}")
        return ruling
    update = min(record["update"] for rank in run.ranks for record in rank.records.get("evaluation", []))
    ruling.findings += _with_dropout(readings, update)
    if len(run.ranks) == 1:
        ruling.compared = "evaluating leaves training as it was"
        return ruling
    agreed: set[Label] = set()
    for key, reading in readings.items():
        comparison = _Comparison(audit, key, reading, update)
        try:
            ruling.findings += filter(None, [comparison.finding()])
        except NotJudged as why:
            ruling.left_out.append(f"{_NUMBERS}: {why.reason}")
        agreed |= comparison.agreed
        ruling.left_out += comparison.left_out
    if agreed:
        names = listed(sorted({label for _, label in agreed}))
        ruling.compared = (
            f"the evaluation after update {update} reports the same {names} as one process with its weights"
        )
    return ruling


def _with_dropout(readings: dict[str, Reading], update: int) -> Iterator[Finding]:
    for reading in readings.values():
        layers = [layer for one in reading.ranks for layer in one.get("dropping", [])]
        if layers and reading.measures:
            message = f"the model is evaluated in training mode, with its dropout layer {layers[0]} on"
            yield Finding(
                update,
                "evaluation",
                message,
                "Call eval() first, on every rank.",
                [],
                "inexact_evaluation",
                True,
            )


def _readings(run: Run) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    reports = [record for rank in run.ranks for record in rank.records.get("evaluation", [])]
    silent = [record for rank in run.ranks for record in rank.records.get("unreported", [])]
    for record in (
        reports[0] | one for one in reports + silent if reports and one["update"] == reports[0]["update"]
    ):
        usual = {(line, label) for line, label, *_ in record["usual"]}
        is_mixed = False  # whether what follows may report on rows that differ between runs
        for one in record["rounds"]:
            if one["held_out"]:
                reading = readings.setdefault(
                    one["key"], Reading([], set(), record["trims"], record["rough"])
                )
                reading.ranks.append(one | {"mixed": is_mixed})
                reading.usual |= usual
            is_mixed = (is_mixed or one["random"]) and not one["measures"]
    return readings


@dataclass
class _Comparison:
    """Each further start only clears a number that differs, so a healthy trainer seldom needs one."""

    audit: Audit
    key: str
    ours: Reading
    update: int
    agreed: set[Label] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)

    def finding(self) -> Finding | None:
        if found := _of_one_shard(self.ours, self.update):
            return found
        ours, alone = self.ours, _alone(self.audit.alone, self.key)
        own, theirs = ours.indices, alone.indices
        if own and theirs and len(own) < len(theirs):
            message = f"the ranks evaluate {len(own)} of the {len(theirs)} rows that one process evaluates"
            advice = "Drop no last batch, and let every rank evaluate its shard."
            return Finding(self.update, "evaluation", message, advice, [], "inexact_evaluation", True)
        _refuse_unfair(ours, alone, self.audit.allows("local_steps"))
        if not (labels := [label for label in ours.measures if label in alone.measures]):
            raise NotJudged(
                "the audit found no final loss, accuracy or other measure in the trainer's output"
            )
        labels = self._differing(labels, alone)
        labels = self._without(labels, [label for label in labels if label[1] in ours.rough])
        # A loss may depend on which rows share a batch, as a contrastive one does, even across the ranks.
        for task in ("regroup", "join")[: 1 + any(one["talks"] for one in ours.ranks)]:
            if labels:
                labels = self._after_regrouping(labels, alone, self._again(task))
        if labels and (labels := self._of_the_evaluation(labels)):
            return _finding(ours, alone, labels[0], self.update)
        if not (self.agreed or self.left_out):
            raise NotJudged("no measure that the trainer prints after evaluating depends on it")
        return None

    def _again(self, task: str) -> Reading:
        probe = {"role": "evaluation", "evaluation": task, "steps": 1}
        start = Start(f"evaluation-{task}", f"the evaluation with {_TASKS[task]}", probe=probe)
        return _alone(self.audit.start(start), self.key)

    def _differing(self, labels: list[Label], other: Reading) -> list[Label]:
        self.agreed |= {
            label for label in labels if label in other.measures and self.ours.agrees(other, label)
        }
        return [label for label in labels if label not in self.agreed]

    def _without(self, labels: list[Label], unsteady: list[Label]) -> list[Label]:
        self.left_out += [
            f"{label} of the evaluation: it depends on which rows share a batch" for _, label in unsteady
        ]
        return [label for label in labels if label not in unsteady]

    def _after_regrouping(self, labels: list[Label], alone: Reading, again: Reading) -> list[Label]:
        ours, labels = self.ours, self._differing(labels, again)
        rows = self._again("regroup").rows  # Joined batches may be padded to another length.
        if labels and 2 * len(ours.rows & rows) < min(len(ours.rows), len(rows)):
            raise NotJudged("the model gets other inputs in each run, as with random augmentation")
        return self._without(labels, [label for label in labels if not _is_steady(ours, alone, again, label)])

    def _of_the_evaluation(self, labels: list[Label]) -> list[Label]:
        """A bare "loss" may be that of training, which other weights in the evaluation do not change."""
        if named := [label for label in labels if _HELD_OUT.search(label[1])]:
            return named
        sound, spoiled = self._again("regroup"), self._again("spoil")
        return [
            label
            for label in labels
            if label in spoiled.measures
            and not isclose(spoiled.value(label), sound.value(label), rel_tol=_SPOILED)
        ]


def _alone(run: Run | None, key: str) -> Reading:
    if run is None or (reading := _readings(run).get(key)) is None:
        raise NotJudged("one process did not get to an evaluation of the same data")
    return reading


def _of_one_shard(ours: Reading, update: int) -> Finding | None:
    """This needs no equal numbers, so batch statistics and noise do not hide it."""
    labels = [label for _, label in ours.measures if _HELD_OUT.search(label)]
    speakers = [one for one in ours.ranks if one["measures"]]
    if not (labels and ours.indices and len(speakers) == 1 and all(one.get("alone") for one in ours.ranks)):
        return None
    own = {row for batch in speakers[0]["batches"] for row in batch}
    if len(own) == len(ours.indices):
        return None
    message = f"{labels[0]} covers only one rank's {len(own)} of the {len(ours.indices)} rows"
    advice = "Add up the sums and the counts of all ranks, and divide once."
    return Finding(update, "evaluation", message, advice, [], "inexact_evaluation", True)


def _refuse_unfair(ours: Reading, alone: Reading, may_differ: bool) -> None:
    if any(one["random"] or (one["mixed"] and one["measures"]) for one in ours.ranks):
        raise NotJudged("it draws random numbers")
    own, theirs = ours.indices, alone.indices
    if (own.keys() != theirs.keys()) if own and theirs else (not ours.rows or ours.rows != alone.rows):
        raise NotJudged("the ranks evaluate other rows than one process, as with a fixed number of batches")
    if not all(one["given"] for one in alone.ranks):
        raise NotJudged("one process could not be given the ranks' weights")
    if ours.ranks_differ("buffers") or (may_differ and ours.ranks_differ("weights")):
        raise NotJudged("each rank evaluates with its own batch statistics or weights")


def _is_steady(ours: Reading, alone: Reading, again: Reading, label: Label) -> bool:
    if label not in again.measures:
        return False
    wanted = alone.value(label)
    return not ours.trims or abs(ours.value(label) - wanted) > 3 * abs(again.value(label) - wanted)


def _finding(ours: Reading, alone: Reading, label: Label, update: int) -> Finding:
    message = (
        f"{label[1]} is {ours.value(label):.7g} on the ranks, and {alone.value(label):.7g} in one process "
        "with the same weights"
    )
    advice = "Add up the sums and the counts of all ranks, and divide once."
    if ours.ranks_differ("weights"):
        message = message.replace("the same weights", "rank 0's weights; the other ranks evaluate other ones")
        advice = "Update the average, or load the weights, on every rank that evaluates."
    elif (counts := ours.indices) and (padding := counts.total() - len(counts)):
        message += f"; to even out their shards, the ranks evaluate {padding} of the {len(counts)} rows twice"
        advice = (
            f"DistributedSampler pads: shard with range(rank, rows, ranks), or drop the repeats. {advice}"
        )
    return Finding(update, "evaluation", message, advice, [], "inexact_evaluation", True)


def _moved(before: list[float], after: list[float], share: float) -> bool:
    return distance(np.array(before), np.array(after)) > share * size(np.array(before))


def _moved_state(run: Run) -> Iterator[Finding]:
    """What also changes where there is no evaluation, as clamped weights do, is not its doing."""
    share = max((_UNMOVED.get(tensor.dtype, 2e-2) for tensor in run.tensors.values()), default=0)
    pauses = run.ranks[0].records.get("pause", [])
    quiet = [pause for pause in pauses if not pause["buffers"]]

    def moved(pause: Record, kind: str) -> list[str]:
        before, *later = pause[kind]
        return [
            key for key, old in before.items() if all(_moved(old, one.get(key, old), share) for one in later)
        ]

    is_still = quiet and not any(moved(pause, "weights") for pause in quiet)
    evaluated = {record["update"] for record in run.ranks[0].records.get("evaluation", [])}
    for pause in (pause for pause in pauses if pause["update"] in evaluated and pause not in quiet):
        if is_still and (names := moved(pause, "weights")):
            message = f"after evaluating, training goes on with other weights, such as {names[0]}"
            advice = (
                "If an average is swapped in for evaluation, keep a copy of the weights, and put it back."
            )
        elif names := moved(pause, "buffers"):
            message = f"evaluating changes {listed(names)}"
            advice = "Call eval() before evaluating, and update buffers only in training mode."
        else:
            continue
        yield Finding(pause["update"], "evaluation", message, advice, names, "evaluation_changes", True)


def _reseeded(run: Run) -> Iterator[Finding]:
    """An evaluation that seeds the generator makes training draw the same numbers after each one."""
    pauses = run.ranks[0].records.get("pause", [])
    for name in ("torch", "cuda"):
        states = [pause["generators"].get(name) for pause in pauses]
        changed = [False, *(one != other for one, other in pairwise(states))]
        draws = any(change and not pause["buffers"] for change, pause in zip(changed, pauses, strict=False))
        evaluated = [index for index, pause in enumerate(pauses) if pause["buffers"] and pause["seeded"]]
        for one, other in pairwise(evaluated):
            if draws and states[one] == states[other] and changed[one] and other > one + 1:
                message = (
                    "evaluating seeds the generator, so training draws the same numbers after each evaluation"
                )
                advice = "Evaluate inside torch.random.fork_rng(), or with a generator of its own."
                yield Finding(
                    pauses[other]["update"], "evaluation", message, advice, [], "evaluation_changes", True
                )
                return
