"""With --resume-with: ended after its own checkpoints, the trainer must go on as if it never stopped."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any, get_args

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, Ruling
from traingate.audit.fingerprints import errors
from traingate.audit.folders import MAIN, REFERENCE
from traingate.audit.resumes import STRAIGHT, Chain, LostState, place_of
from traingate.audit.run import Run
from traingate.audit.starts import Start
from traingate.errors import UserError
from traingate.records.summary import State

TITLE = "A resumed run goes on as if it never stopped"
_FLAG = "--resume-with='--resume {checkpoint}'"
_MOST_UPDATES = 2000  # before the first checkpoint
_AFTER = 3  # updates that follow the last resume, at the least
_MOST_RESUMES, _MOST_PLACES = 4, 24
_OTHER_RANKS = "other_ranks"
Checkpoint = list[dict[str, Any]]  # each writing rank's record
Places = dict[int, tuple[int, bool]]  # by a checkpoint's update: its epoch, and whether it ends that


def judge(audit: Audit) -> Ruling:
    if (words := audit.options.get("resume_with")) is not None:
        try:
            return _ruling(audit, words)
        except UserError as error:
            raise NotJudged(str(error), "") from None
    if not (seen := checkpoints_of(audit.main)):
        return Ruling(left_out=["resumes: the audit saw no checkpoint"])
    path = os.path.basename(paths_of(seen[min(seen)])[0])
    return Ruling(left_out=[f"resumes: the trainer saved {path}; add {_FLAG}, in the trainer's own words"])


def checkpoints_of(run: Run) -> dict[int, Checkpoint]:
    """By update. Weights alone, as of the best model so far, count only if nothing more is ever saved."""
    found: dict[int, Checkpoint] = {}
    for record in (record for rank in run.ranks for record in rank.records.get("checkpoint", [])):
        found.setdefault(record["update"], []).append(record)
    return {at: one for at, one in found.items() if any("optimizer" in record for record in one)} or found


def paths_of(checkpoint: Checkpoint) -> list[str]:
    """What the trainer may want to be given, the likeliest first."""
    sizes = {path: size for record in checkpoint for path, size in record["files"].items()}
    bundles = [record["bundle"] for record in checkpoint if "bundle" in record]
    file = next((path for path in bundles if path in sizes), max(sizes, key=lambda path: sizes[path]))
    folder = os.path.dirname(file)
    if len(checkpoint) == 1 and (bundles or len(sizes) == 1):
        return [file, folder]
    return [folder, file, os.path.dirname(folder)]


@dataclass
class _Straight:
    """A run that never stopped, and the options under which its trainer does the same again."""

    name: str
    run: Run
    options: dict[str, Any]


def _ruling(audit: Audit, words: list[str]) -> Ruling:
    """At first the resumes take the straight run's own checkpoints, which spares starts.

    They then see its later files too. So only a run that really stopped can show that something is lost.
    """
    main = _Straight(MAIN, audit.main, {"role": "resume"})
    straight = main if _has_enough(audit.main) and _keeps(audit, words, main) else _straight(audit)
    suspects: list[int] = []
    if _keeps(audit, words, straight):
        suspects = _stops(straight, from_the_first=bool(_why_not_elsewhere(audit)))
        resumes = _Resumes(audit, words, straight, straight.name, suspects)
        with suppress(NotJudged, UserError):
            if not (ruling := resumes.ruling()).findings and not resumes.is_cut_short:
                return ruling
    straight = _straight(audit)
    stops = _stops(straight, from_the_first=True)
    if suspects and _places(straight.run).keys() >= set(suspects):
        stops = sorted({stops[0], *suspects})
    # A stored audit is judged where it was resumed, and its release may have chosen other places.
    made = sorted({int(found[1]) for name in audit.stored if (found := re.match(r"resumed_(\d+)_", name))})
    return _Resumes(audit, words, straight, "stopped", stops if made == stops[: len(made)] else made).ruling()


def _straight(audit: Audit) -> _Straight:
    main, options = audit.main, {"role": "resume"}
    seeking = {"steps": _MOST_UPDATES, "seek_checkpoints": main.updates}
    if not _places(main, 0) and not audit.options.get("in_place"):
        soon = options | {"save_soon": max(1, len(main.steps[0].ranks[0].micro_batches))}
        with suppress(NotJudged):  # Short epochs upset some trainers.
            if _places(run := audit.start(Start("hurried", "the run that saves soon", MAIN, soon | seeking))):
                return _Straight("hurried", run, soon)
    if not _places(run := audit.start(Start("straight", STRAIGHT, MAIN, options | seeking))):
        raise NotJudged(
            f"in {run.updates} updates the trainer wrote no checkpoint after which it trained on",
            "Make it save sooner, with its own flag.",
        )
    return _Straight("straight", run, options)


def _is_shortened(run: Run) -> bool:
    return any(one[0]["shortened"] for one in checkpoints_of(run).values())


def _places(run: Run, followed_by: int = 1) -> Places:
    """Of the checkpoints after which that many updates were made."""
    saves = {at: one for at, one in sorted(checkpoints_of(run).items()) if at + followed_by <= run.updates}
    places = {at: place_of(run, at) for at in saves}
    if run.updates in saves:  # No later update shows whether its epoch went on.
        places[run.updates] = places[run.updates][0], saves[run.updates][0].get("used_up", True)
    ends = {at: place for at, place in places.items() if place[1]}
    return ends if ends and _is_shortened(run) else places


def _tried(stops: tuple[int, ...], places: Places) -> tuple[bool, ...]:
    """What resumes at these stops put to the test, the most telling first."""
    inside = [places[at][0] for at in stops if not places[at][1]]
    return (
        len(stops) > 1,  # A second resume can lose what the first kept,
        any(epoch > 1 for epoch in inside),  # a new process begins with the first epoch's order,
        len(inside) < len(stops),  # an epoch's end is a case of its own,
        len(set(inside)) < len(inside),  # and a resumed run may count its batches from where it began.
    )


def _has_enough(main: Run) -> bool:
    """Whether a longer run, with its dropout on, would have nothing more to try."""
    if any(rank.record.get("dropout_stands_still") for step in main.steps for rank in step.ranks):
        return False
    early, every = _places(main, _AFTER), _places(main, 0)
    return len(early) > 1 and _tried(tuple(early), every) == _tried(tuple(every), every)


def _stops(straight: _Straight, *, from_the_first: bool) -> list[int]:
    """The fewest checkpoints that try all that can be tried."""
    run = straight.run
    places = _places(run, _AFTER if straight.name == MAIN else 1)
    epochs = {update: place_of(run, update)[0] for update in [*places, run.updates]}

    def merit(stops: tuple[int, ...]) -> tuple[int, ...]:
        parts = pairwise([*stops, run.updates])  # One may go on skipping batches in the next epoch.
        goes_over = any(not places[at][1] and epochs[end] > epochs[at] for at, end in parts)
        return from_the_first and stops[0] == min(places), *_tried(stops, places), goes_over, -len(stops)

    counts, first = range(1, _MOST_RESUMES + 1), list(places)[:_MOST_PLACES]
    return list(max((one for count in counts for one in combinations(first, count)), key=merit))


def _end_after(run: Run, stop: int) -> int:
    """The last resume reaches the next checkpoint and the next epoch, if the straight run does."""
    following = next((at for at in _places(run, 0) if at > stop), 0)
    later = (n for n in range(stop, run.updates + 1) if place_of(run, n)[0] > place_of(run, stop)[0])
    return min(max(following, stop + _AFTER, next(later, 0)), run.updates)


def _keeps(audit: Audit, words: list[str], straight: _Straight) -> bool:
    """Whether resumes can be given checkpoints that the straight run left as it wrote them."""
    records = (record for rank in straight.run.ranks for record in rank.records.get("checkpoint", []))
    replaced = {update for record in records for update in record.get("replaces", [])}
    needed = {_stops(straight, from_the_first=first)[0] for first in (True, False)}
    return _names_it(words) and not audit.options.get("in_place") and not needed & replaced


def _why_not_elsewhere(audit: Audit) -> str:
    """The resume on another number of ranks takes the first checkpoint. Without it, those in a row must."""
    if audit.ranks == 1:
        return "the audit has only one"
    return "declared as not restored" * audit.allows("not_restored", _OTHER_RANKS)


def _names_it(words: list[str]) -> bool:
    return any("{checkpoint}" in word for word in words)


class _Resumes:
    def __init__(
        self, audit: Audit, words: list[str], straight: _Straight, source: str, stops: list[int]
    ) -> None:
        """`source` is the start whose checkpoint the first resume takes."""
        self.audit, self.words, self.straight, self.source = audit, words, straight, source
        self.in_place = audit.options.get("in_place")  # Then each start sees what all earlier ones wrote.
        self.written: set[str] = set()  # by the resumed runs
        self.form = 0  # among the paths of a checkpoint, the one that the trainer takes
        self.is_cut_short = False
        declared = [state for state in get_args(State) if audit.allows("not_restored", state)]
        self.chain = Chain(straight.run, declared, without_dropout=straight.name == MAIN)
        if _is_shortened(straight.run):
            self.chain.ignored.add("rows")
            self.chain.gaps.append("the rows after a resume: epochs were cut short to reach a checkpoint")
        self.stops = [*stops, _end_after(straight.run, stops[-1])]
        self._until = self._cut if source == straight.name else self._stopped

    def _cut(self, update: int) -> Run:
        run = self.straight.run
        return replace(run, steps=[step for step in run.steps if step.update <= update], wanted=update)

    def _stopped(self, update: int) -> Run:
        options = self.straight.options | {"steps": update}
        run = self.audit.start(Start(self.source, "the run that stops at a checkpoint", MAIN, options))
        if run.updates not in checkpoints_of(run):
            raise NotJudged(
                f"a second run wrote no checkpoint after update {update}", "Save by updates, not by time."
            )
        if self.in_place and any(errors(run.initial, self.audit.main.initial).values()):
            raise NotJudged(
                "a later run began from an earlier one's files", "Put {stage} in the path of its output."
            )
        return run

    def ruling(self) -> Ruling:
        first = self._until(self.stops[0])
        if failure := self.chain.judge(first, self._resumed(first)) or self._on_other_ranks():
            return Ruling([_finding(failure)])
        return Ruling(compared=self.chain.passed, left_out=self.chain.gaps)

    def _resumed(self, before: Run) -> Iterator[Run]:
        after = self.source
        for done, end in pairwise(self.stops):
            if not (checkpoint := checkpoints_of(before).get(before.updates)):
                self.chain.gaps.append(f"a resume after update {done}: the resumed run did not save there")
                self.is_cut_short = True
                return
            paths = paths_of(checkpoint)
            if after == self.source and _names_it(self.words):
                self.form = self._form(paths, done, end)
            name = self._name(done, self.form)
            before = self._start(name, MAIN, after, paths[min(self.form, len(paths) - 1)], done, end)
            after = name
            saved = [record for one in checkpoints_of(before).values() for record in one]
            self.written.update(path for record in saved for path in record["files"])
            yield before

    def _name(self, *parts: object) -> str:
        """Of a resumed start."""
        return "_".join(map(str, [*[self.source] * (self.source == self.straight.name), "resumed", *parts]))

    def _form(self, paths: list[str], done: int, end: int) -> int:
        """A trainer that is given a file in place of its folder fails, or silently starts afresh."""
        afresh = []
        for form, path in enumerate(paths):
            with suppress(NotJudged):
                run = self._start(self._name(done, form), MAIN, self.source, path, done, end)
                if any(errors(run.initial, self.straight.run.initial).values()):
                    return form
                afresh.append(form)
        return min(afresh, default=0)

    def _start(self, name: str, like: str, after: str, path: str, done: int, end: int) -> Run:
        words = [word.replace("{checkpoint}", path) for word in self.words]
        what = f"the resume with `{' '.join(words)}`" if words else "the resume"
        what += " on another number of ranks" * (like != MAIN)
        options = self.straight.options | {"steps": end - done}
        if self.straight.name == MAIN:
            later = (step.ranks[0].record for step in self.straight.run.steps if step.update > done)
            options["steps_without_dropout"] = sum(bool(record.get("recorded")) for record in later)
        try:
            return self.audit.start(Start(name, what, like, options, words, after))
        except NotJudged as why:
            advice = "Check the words of --resume-with."
            if like != MAIN:
                advice = f"If it need not resume there, add --allow not_restored:{_OTHER_RANKS}."
            raise NotJudged(why.reason, advice) from None

    def _on_other_ranks(self) -> LostState | None:
        topic = "a resume on another number of ranks"
        if why := _why_not_elsewhere(self.audit):
            self.chain.gaps.append(f"{topic}: {why}")
            return None
        first = self._until(done := min(_places(self.straight.run)))
        checkpoint = checkpoints_of(first)[done]
        if self.in_place and any(self.written & record["files"].keys() for record in checkpoint):
            self.chain.gaps.append(f"{topic}: with --in-place, the checkpoint was overwritten")
            return None
        path = paths_of(checkpoint)[self.form]
        run = self._start(self._name("elsewhere"), REFERENCE, self.source, path, done, done + 2)
        if {k: t.shape for k, t in run.tensors.items()} != {k: t.shape for k, t in first.tensors.items()}:
            self.chain.gaps.append(f"{topic}: its tensors have other names or shapes there")
            return None
        self.chain.places.append(f"{done} on {len(run.ranks)} rank{'s' * (len(run.ranks) > 1)}")
        return self.chain.on_other_ranks(first, run)


def _finding(failure: LostState) -> Finding:
    flags = " ".join(f"--allow not_restored:{state}" for state in failure.declarable)
    advice = failure.advice + f" If that is accepted, add {flags}." * bool(flags)
    return Finding(failure.update, "resume", failure.message, advice, failure.tensors, alone=True)
