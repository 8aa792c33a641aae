"""What a case's logs say against its own run, whatever the suite reads from them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from traingate.checks.crashes import final_crash
from traingate.checks.expectations import workers_of
from traingate.checks.outcome import number
from traingate.checks.totals import short_count, training_counts
from traingate.checks.track import track_of
from traingate.errors import UserError
from traingate.extract.case import extract_case
from traingate.extract.file import FileReading, read_parts, read_text
from traingate.extract.format import GENERIC, Format, find_format
from traingate.extract.inputs import Input, output_of
from traingate.extract.part import Part
from traingate.extract.scan import Unread, candidate_text
from traingate.extract.tracks import Found
from traingate.extract.words import COUNTERS, TRACKER, is_loss, is_result, is_training_loss
from traingate.records.job import Job, Record
from traingate.records.series import NO_STEP, Alarm, CaseMetrics, Source

_NAN = r"(?:nans?|non-?finite|not finite|inf|infinite|infinity)"
_SKIP = r"(?:\bskip (?:the |this )?(?:batch|step|update|iter)|(?<![a-z])skip(?:ping|ped)(?![a-z]))"
_ODD_VALUE = re.compile(rf"(?<![a-z/]){_NAN}(?![a-z]|\.[a-z])")
_BAD_LOSS = re.compile(
    rf"\b{_NAN}(?: ?(?:/|or) ?{_NAN})?(?: (?:values?|detected|found|encountered))*(?: in(?: the)?)?"
    rf"(?: \w+)? loss\b(?! ?scal|\W*\w*\(?-?\.?\d)"
    rf"|\bloss(?: \w+)? (?:is|was|became|contains|has become) {_NAN}\b"
    rf"|{_SKIP}.{{0,60}}{_ODD_VALUE.pattern}|{_ODD_VALUE.pattern}.{{0,60}}{_SKIP}"
)
# Overflows that a GradScaler skips, settings, and counts of none.
_HARMLESS = re.compile(
    r"\b(?:no|if|when|whether|will|would|true|false|enabled|disabled|check(?:s|ing)?)\b"
    rf"|(?<![\w./:=-])0 (?:{_NAN}|batches|steps|updates|iterations|skipped)|[a-z)] ?[:=] *0\W*$"
    rf"|(?:skipped|{_NAN})[a-z_ ]*['\"]?[:=] *0\b(?!\.)"
)
_OF_GRADIENTS = re.compile(r"grad|overflow|scale")
_NAN_COUNT = re.compile(
    r"(?=.*(?:^|_)(?:nans?|non_?finite)(?:_|$))(?=.*(?:loss|batch|iter|step|skip))(?!.*grad)"
)


def extract_with_alarms(folder: Path, job: Job, record: Record, sources: list[Source]) -> CaseMetrics:
    logs: dict[tuple[str, Path], _Log] = {}

    def log_of(stage: str, given: Input) -> _Log:
        return logs.setdefault((stage, given.parts[0].path), _Log(stage, given))

    for stage in record["stages"]:
        for output in output_of(stage, folder):
            log_of(stage["name"], output)
    metrics = extract_case(folder, job, record, sources, lambda *read: log_of(*read[:2]).note(read[2]))
    workers = {stage["name"]: workers_of(stage) for stage in job["stages"]}
    alarms: list[Alarm] = []
    for log in logs.values():
        with suppress(UserError, Unread):  # That counts only where a source reads the log.
            log.examine(workers[log.stage], is_resumed=log.stage != job["stages"][0]["name"])
    with_loss = {log.stage for log in logs.values() if any(map(is_training_loss, log.lengths))}
    lengths = metrics["lengths"] = {stage: {} for stage in workers}
    for log in logs.values():
        # A pipeline's first stages have no loss to print, and a term of the loss may be turned off.
        alarms += log.alarms + ([] if log.stage in with_loss else log.without_value)
        for name, length in log.lengths.items():
            lengths[log.stage][name] = max(length, lengths[log.stage].get(name, 0))
    metrics["alarms"] = list({(alarm["stage"], alarm["message"]): alarm for alarm in alarms}.values())
    return metrics


class _Log:
    """A rank's output, or a file that a source reads."""

    def __init__(self, stage: str, given: Input) -> None:
        self.stage, self._input = stage, given
        self.alarms: list[Alarm] = []
        self.without_value: list[Alarm] = []
        self.lengths: dict[str, int] = {}
        self._formats: list[Callable[[], Format]] = []
        self._gave_loss = self._was_read_whole = False

    def note(self, reading: FileReading) -> None:
        """Before a source renames these series, or leaves them out."""
        self._formats += filter(None, [reading.new_format])
        is_frameworks = reading.new_format and 0 < reading.new_format()._precedence < GENERIC
        self._was_read_whole |= reading.was_detected or bool(is_frameworks)
        tracks = [track for track in reading.tracks if track.series["metric"] not in COUNTERS]
        losses = [track for track in tracks if is_training_loss(track.series["metric"])]
        stepped = [track for track in tracks if len(track.order) > 1 and track.series["steps"][-1] != NO_STEP]
        for track in losses or sorted(stepped, key=lambda track: -len(track.order))[:1]:
            if len(track.order):
                name, length = track.series["metric"], track_of(track.series).length
                self.lengths[name] = max(length, self.lengths.get(name, 0))
        for track in tracks:
            self._note_values(track)
        self._gave_loss |= bool(losses)
        if losses and all(track.series["problem"] for track in losses):
            name, problem = losses[0].series["metric"], losses[0].series["problem"]
            self.alarms.append(
                self._alarm("gap", f"{track_of(losses[0].series).subject(name)} {problem}", name)
            )

    def _note_values(self, found: Found) -> None:
        name, values = found.series["metric"], found.series["values"]
        if is_loss(name):
            bad = ~np.isfinite(values)
            if bad.any() and bad[0] and not bad.all() and not is_training_loss(name):
                return  # NaN stands for an evaluation that has not taken place.
        elif _NAN_COUNT.match(name) and NO_STEP not in found.series["steps"]:
            bad = values > 0
        else:
            return
        track = track_of(found.series)
        if bad.any():
            first, last = np.flatnonzero(bad)[[0, -1]].tolist()
            message = f"{track.subject(name)} is {number(values[first])} {track.place(first)}"
            self.alarms.append(self._alarm("nan", message, name) | {"step": track.step(first), "last": last})
        elif found.is_void and is_training_loss(name):
            self.without_value.append(self._alarm("nan", f"{track.subject(name)} is never a number", name))

    def examine(self, ranks: int, is_resumed: bool) -> None:
        part = self._input.parts[0]
        if self._input.is_server or not all(new()._has("read_line") for new in self._formats):
            return
        lines = part.last_lines()
        counts = training_counts(lines)
        short = short_count(counts, lines, ranks, is_resumed)
        if crash := final_crash(lines, self._progress, lambda: bool(counts and not short)):
            self.alarms.append(self._alarm("crash", f"{self._input.label} ends in `{crash[:300]}`"))
        elif short:
            message = f"{self._input.label} ends at {short.name or 'step'} {short.reached} of {short.total}"
            self.alarms.append(self._alarm("short", message) | {"step": short.reached})
        odd_lines = list(_odd_lines(part))
        for line in odd_lines:
            if _tells_of_bad_loss(line.lower()):
                self.alarms.append(self._alarm("nan", f"{self._input.label} says `{line.strip()[:300]}`"))
        if not self._was_read_whole and (odd_lines or not self._gave_loss):
            self.note(read_parts([part], None, rank=self._input.rank))

    def _progress(self, lines: list[str]) -> tuple[int, int]:
        """Training is measured by the best count that the lines have, so a closing summary is none."""
        loss_steps = steps_taken = unnumbered = results = 0
        lines = [line for line in lines if not TRACKER.search(line)]
        formats: list[Callable[[], Format]] = [*self._formats, find_format("pairs")]
        for new_format in dict.fromkeys(formats):
            is_pattern = isinstance(new_format, partial)
            for track in read_text("\n".join(lines) + "\n", new_format):
                name, steps = track.series["metric"], track.series["steps"]
                if name in COUNTERS or not len(steps):
                    continue
                numbered = steps[steps != NO_STEP]
                taken = len(numbered[:1]) + int(np.count_nonzero(np.diff(numbered)))  # A bar is drawn again.
                steps_taken += taken
                loss_steps += taken * is_training_loss(name)
                if is_training_loss(name) or (is_pattern and len(steps) > 1):
                    unnumbered += len(steps)
                if is_pattern or (is_result(name) and "err" not in name):
                    results += len(steps)
        return loss_steps or steps_taken or unnumbered, results

    def _alarm(self, kind: str, message: str, metric: str | None = None) -> Alarm:
        return Alarm(kind=kind, stage=self.stage, message=message, metric=metric, step=None, last=None)


def _odd_lines(part: Part) -> Iterator[str]:
    """The first of each kind of line that speaks of a loss or a skip, and of a number that is not finite."""
    kinds: set[str] = set()
    for text in candidate_text(part.blocks(), ("oss", "skip"), any_case=True):
        lower = text.lower().replace("info", "")
        for line in text.splitlines() if "nan" in lower or "inf" in lower or "finite" in lower else ():
            if _ODD_VALUE.search(line.lower()) and (kind := re.sub(r"[1-9][\d.]*", "1", line)) not in kinds:
                kinds.add(kind)
                yield line


def _tells_of_bad_loss(line: str) -> bool:
    if not (found := _BAD_LOSS.search(line)) or _HARMLESS.search(line):
        return False
    return not _OF_GRADIENTS.search(line) or ("loss" in found[0] and "skip" not in found[0])
