"""With --resume-with: ended after its own checkpoints, the trainer must go on as if it never stopped."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, Ruling
from traingate.audit.fingerprints import errors
from traingate.audit.folders import MAIN, REFERENCE
from traingate.audit.resumes import STRAIGHT, Chain, LostState
from traingate.audit.run import Run
from traingate.audit.starts import Start
from traingate.config.battery import State
from traingate.errors import UserError

TITLE = "A resumed run goes on as if it never stopped"
_FLAG = "--resume-with='--resume {checkpoint}'"
_MOST_UPDATES = 2000  # before the first checkpoint
_AFTER = 3  # updates that follow the last resume, at the least
_OTHER_RANKS = "other_ranks"
Checkpoint = list[dict[str, Any]]  # each writing rank's record


def judge(audit: Audit) -> Ruling:
    if (words := audit.options.get("resume_with")) is not None:
        try:
            return _Resumes(audit, words).ruling()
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


class _Resumes:
    def __init__(self, audit: Audit, words: list[str]) -> None:
        self.audit, self.words = audit, words
        self.options: dict[str, Any] = {"role": "resume"}
        self.in_place = audit.options.get("in_place")  # Then each start sees what all earlier ones wrote.
        self.written: set[str] = set()  # by the resumed runs
        self.straight = self._straight()
        declared = [state for state in get_args(State) if audit.allows("not_restored", state)]
        self.chain = Chain(self.straight, declared)
        self.form = 0  # among the paths of a checkpoint, the one that the trainer takes
        self.saves = self._usable(self.straight)
        if next(iter(self.saves.values()))[0]["shortened"]:
            self.chain.ignored.add("rows")
            self.chain.gaps.append("the rows after a resume: epochs were cut short to reach a checkpoint")
            ends = {at: one for at, one in self.saves.items() if self.chain.place_of(at)[1]}
            self.saves = ends or self.saves

    def _straight(self) -> Run:
        main = self.audit.main
        seeking = {"steps": _MOST_UPDATES, "seek_checkpoints": main.updates}
        saves_soon = any(update <= main.updates for update in checkpoints_of(main))
        if not saves_soon and not self.in_place:
            soon = self.options | {"save_soon": max(1, len(main.steps[0].ranks[0].micro_batches))}
            try:
                if self._usable(
                    run := self.audit.start(Start("hurried", "the run that saves soon", MAIN, soon | seeking))
                ):
                    self.options = soon
                    return run
            except NotJudged:
                pass  # Short epochs upset this trainer.
        run = self.audit.start(Start("straight", STRAIGHT, MAIN, self.options | seeking))
        if not self._usable(run):
            raise NotJudged(
                f"in {run.updates} updates the trainer wrote no checkpoint after which it trained on",
                "Make it save sooner, with its own flag.",
            )
        return run

    @staticmethod
    def _usable(run: Run) -> dict[int, Checkpoint]:
        return {at: one for at, one in sorted(checkpoints_of(run).items()) if at < run.updates}

    def ruling(self) -> Ruling:
        stops = self._stops()
        first = self.audit.start(
            Start("stopped", "the run that stops at a checkpoint", MAIN, self.options | {"steps": stops[0]})
        )
        if first.updates not in checkpoints_of(first):
            raise NotJudged(
                f"a second run wrote no checkpoint after update {stops[0]}", "Save by updates, not by time."
            )
        if self.in_place and any(errors(first.initial, self.audit.main.initial).values()):
            raise NotJudged(
                "a later run began from an earlier one's files", "Put {stage} in the path of its output."
            )
        failure = self.chain.judge(first, self._resumed(first, stops)) or self._on_other_ranks(first)
        if failure:
            return Ruling([_finding(failure)])
        return Ruling(compared=self.chain.passed, left_out=self.chain.gaps)

    def _stops(self) -> list[int]:
        """Twice in a row, since a second resume can lose what the first kept; inside a later epoch, since a
        new process begins with the first one's order; and at an epoch's end. The last ends it all."""
        places = {at: self.chain.place_of(at) for at in self.saves}
        inside = [at for at, (epoch, ends) in places.items() if epoch > 1 and not ends]
        at_the_end = [at for at, (_, ends) in places.items() if ends]
        stops = sorted({*list(places)[:2], *inside[:1], *at_the_end[:1]})
        following = next((at for at in places if at > stops[-1]), 0)
        return [*stops, min(max(following, stops[-1] + _AFTER), self.straight.updates)]

    def _resumed(self, before: Run, stops: list[int]) -> Iterator[Run]:
        after = "stopped"
        for done, end in pairwise(stops):
            if not (checkpoint := checkpoints_of(before).get(before.updates)):
                self.chain.gaps.append(f"a resume after update {done}: the resumed run did not save there")
                return
            paths = paths_of(checkpoint)
            if after == "stopped" and any("{checkpoint}" in word for word in self.words):
                self.form = self._form(paths, done, end)
            name = f"resumed_{done}_{self.form}"
            before, after = (
                self._start(name, MAIN, after, paths[min(self.form, len(paths) - 1)], end - done),
                name,
            )
            saved = [record for one in checkpoints_of(before).values() for record in one]
            self.written.update(path for record in saved for path in record["files"])
            yield before

    def _form(self, paths: list[str], done: int, end: int) -> int:
        """A trainer that is given a file in place of its folder fails, or silently starts afresh."""
        afresh = []
        for form, path in enumerate(paths):
            try:
                run = self._start(f"resumed_{done}_{form}", MAIN, "stopped", path, end - done)
            except NotJudged:
                continue
            if any(errors(run.initial, self.straight.initial).values()):
                return form
            afresh.append(form)
        return min(afresh, default=0)

    def _start(self, name: str, like: str, after: str, path: str, steps: int) -> Run:
        words = [word.replace("{checkpoint}", path) for word in self.words]
        what = f"the resume with `{' '.join(words)}`" if words else "the resume"
        what += " on another number of ranks" * (like != MAIN)
        try:
            return self.audit.start(Start(name, what, like, self.options | {"steps": steps}, words, after))
        except NotJudged as why:
            advice = "Check the words of --resume-with."
            if like != MAIN:
                advice = f"If it need not resume there, add --allow not_restored:{_OTHER_RANKS}."
            raise NotJudged(why.reason, advice) from None

    def _on_other_ranks(self, first: Run) -> LostState | None:
        topic = "a resume on another number of ranks"
        if len(first.ranks) == 1 or self.audit.allows("not_restored", _OTHER_RANKS):
            why = "the audit has only one" if len(first.ranks) == 1 else "declared as not restored"
            self.chain.gaps.append(f"{topic}: {why}")
            return None
        checkpoint = checkpoints_of(first)[first.updates]
        if self.in_place and any(self.written & record["files"].keys() for record in checkpoint):
            self.chain.gaps.append(f"{topic}: with --in-place, the checkpoint was overwritten")
            return None
        paths = paths_of(checkpoint)
        run = self._start("resumed_elsewhere", REFERENCE, "stopped", paths[self.form], 2)
        if {k: t.shape for k, t in run.tensors.items()} != {k: t.shape for k, t in first.tensors.items()}:
            self.chain.gaps.append(f"{topic}: its tensors have other names or shapes there")
            return None
        self.chain.places.append(f"{first.updates} on {len(run.ranks)} rank{'s' * (len(run.ranks) > 1)}")
        return self.chain.on_other_ranks(first, run)


def _finding(failure: LostState) -> Finding:
    flags = " ".join(f"--allow not_restored:{state}" for state in failure.declarable)
    advice = failure.advice + f" If that is accepted, add {flags}." * bool(flags)
    return Finding(failure.update, "resume", failure.message, advice, failure.tensors, alone=True)
