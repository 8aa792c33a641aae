"""What a case offers to the checks. It is examined when it is made, and hands out nothing unsound."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from traingate.checks.expectations import workers_of
from traingate.checks.outcome import CannotJudge, Missing
from traingate.checks.soundness import Flaw, Needs, examine, first_not_finite, in_stage, planned_steps
from traingate.checks.steps import counted_on
from traingate.checks.track import Track, mean_over_ranks, track_of
from traingate.errors import did_you_mean
from traingate.records.case_files import inherited_bytes, matching_files, refuse_unless_own
from traingate.records.job import Job, Record, Stage, Status
from traingate.records.series import CaseMetrics, Series, Source
from traingate.records.summary import Params, describe


@dataclass
class Context:
    """What a case may be compared with, besides other cases."""

    suite_dir: Path
    keys: Params  # for tables: site, tier, ranks and derived values
    past: Callable[[str, str, Params], list[float]]  # by a check's name, metric and params
    baseline: Callable[[str, Params], tuple[str, Any] | None]  # by a check's name and params, with its build
    measured: frozenset[str] = frozenset()  # for tables: the case's metrics, and the columns that checks read


@dataclass
class Evidence:
    """Public are `params`, `series`, `files` and `output`. A `stage` of None is the last."""

    params: Params
    job: Job
    record: Record
    sources: list[Source]
    _metrics: CaseMetrics
    needs: Needs
    context: Context
    status: Status = "ok"
    reason: str = ""
    python: Sequence[str] = (sys.executable,)  # starts the interpreter of the case's environment
    flaws: list[Flaw] = field(init=False)
    warnings: list[str] = field(init=False, default_factory=list)
    was_read: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self._metrics = counted_on(self._metrics)
        if self.status == "ok":
            self.flaws, self.warnings = examine(self.job, self.sources, self._metrics, self.needs)
        else:
            self.flaws = [Flaw("unfinished", f"did not finish ({self.status}): {self.reason}")]

    def series(self, metric: str, stage: str | None = None, warmup: int = 0) -> list[Track]:
        """One for each reporting rank and instance; never none, and never an empty one."""
        found = self._found(metric, stage)
        for series in found:
            if len(series["values"]) <= warmup:
                raise Missing(f"{metric} has {len(series['values'])} values, all within the warm-up")
            # Only `explain` is given flawed evidence, and it may see NaN.
            if not self.flaws and (flaw := first_not_finite(series, warmup)):
                raise CannotJudge(flaw.message)
        self.was_read = True
        tracks = [track_of(series).part(slice(warmup, None)) for series in found]
        for track in tracks:  # Other checks read the same numbers.
            track.values.flags.writeable = track.steps.flags.writeable = False
        return tracks

    def files(self, pattern: str, stage: str | None = None) -> list[Path]:
        """At least one, each written by this run."""
        if not (found := self.matching(pattern, stage)):
            raise Missing(f"no file matches {pattern} in {self.stage(stage)['cwd']}")
        for path, _ in found:
            if inherited_bytes(path, self.record):
                raise CannotJudge(f"{path}: begins with what an earlier run wrote")
        return [path for path, _ in found]

    def output(self, stage: str | None = None) -> Iterator[str]:
        """The lines that the ranks printed, rank after rank; at least one."""
        return (line for _, line in self.lines(stage))

    def lines(self, stage: str | None) -> Iterator[tuple[str, str]]:
        """Each with the name of its log."""
        from traingate.extract.file import clean_lines

        self._refuse_flaws(None)
        name, printed = self.stage(stage)["name"], False
        for log in (log for own in self.record["stages"] if own["name"] == name for log in own["logs"]):
            for line in clean_lines(Path(self.job["folder"], log["path"])):
                self.was_read = printed = True
                yield log["path"], line
        if not printed:
            raise Missing(f"nothing was printed{in_stage(self.job, name)}")

    def matching(self, pattern: str, stage: str | None) -> list[tuple[Path, int | None]]:
        """Files, each with the rank that {rank} stood for."""
        self._refuse_flaws(None)
        own = self.stage(stage)
        names = matching_files(pattern, own["cwd"], own["name"])
        found = [(Path(own["cwd"], name), rank) for name, rank in names]
        for path, _ in found:
            if not path.exists():
                raise CannotJudge(f"{path} is a broken link")
            refuse_unless_own(path, self.job["folder"], self.record, own["name"])
        self.was_read = True
        return found

    def folder(self) -> Path:
        """For a kind that reads files of its own format, and examines them itself."""
        self.was_read = True
        return Path(self.job["folder"])

    def means(self, metric: str, stage: str | None, warmup: int = 0, *, several: bool = False) -> list[Track]:
        """One for each instance: the mean over its ranks at every step.

        One rank may speak for its instance. Where `several` do, here or in a case that this one is
        compared with, a silent rank is missing from the mean.
        """
        tracks = self.series(metric, stage, warmup)
        expects = (self.sources[s["source"]]["expect"] for s in self._found(metric, stage) if "source" in s)
        several = several or self.several_speak(metric, stage)
        if several and self.workers(stage) > 1 and not any("ranks" in expect for expect in expects):
            self.require_all_ranks(
                tracks, stage, f"{metric}; if that is meant, declare `expect: {{ranks: N}}`"
            )
        groups: dict[str | None, list[Track]] = {}
        for track in tracks:
            groups.setdefault(track.instance, []).append(track)
        return [mean_over_ranks(group, metric) for group in groups.values()]

    def unequal_length(self, other: "Evidence", metric: str | None, stage: str | None) -> str:
        """Empty if both trained equally long, or were meant not to."""
        sides = self, other
        name = self.stage(stage)["name"]
        plans = [planned_steps(side.stage(stage), side.sources) for side in sides]
        if name in self.needs.stops_early or (all(plans) and plans[0] != plans[1]):
            return ""
        ours, theirs = (side._lengths(metric, name) for side in sides)
        for shown in (shown for shown in ours if ours[shown] != theirs.get(shown, ours[shown])):
            return (
                f"the runs are of unequal length: {shown} goes to {ours[shown]} for {self.differing(other)} "
                f"and to {theirs[shown]} for {other.differing(self)}; "
                "if that is meant, add `same_length: false`"
            )
        return ""

    def _lengths(self, metric: str | None, stage: str) -> dict[str, int]:
        own = [track_of(s).length for s in self._metrics["stages"].get(stage, []) if s["metric"] == metric]
        return self._metrics.get("lengths", {}).get(stage, {}) | (
            {metric: max(own)} if metric and own else {}
        )

    def several_speak(self, metric: str, stage: str | None) -> bool:
        found = self._metrics["stages"].get(self.stage(stage)["name"], [])
        ranks = {(s["instance"], s["rank"]) for s in found if s["metric"] == metric and s["rank"] is not None}
        return len(ranks) > len({instance for instance, _ in ranks})

    def require_all_ranks(self, tracks: list[Track], stage: str | None, what: str) -> None:
        ranks = {track.rank for track in tracks} - {None}
        if len(ranks) < self.workers(stage):
            silent = [str(rank) for rank in range(self.workers(stage)) if rank not in ranks]
            raise Missing(f"rank {', '.join(silent[:8])} of {self.workers(stage)} gave no {what}")

    def stage(self, name: str | None) -> Stage:
        for stage in self.job["stages"][::-1]:
            if name is None or name == stage["name"]:
                return stage
        raise CannotJudge(f"there is no stage {name!r}")

    def workers(self, stage: str | None) -> int:
        return workers_of(self.stage(stage))

    def differing(self, other: "Evidence") -> str:
        return describe({axis: value for axis, value in self.params.items() if other.params[axis] != value})

    def name_of(self, path: Path, stage: str | None) -> str:
        return os.path.relpath(path, self.stage(stage)["cwd"])

    def _found(self, metric: str, stage: str | None) -> list[Series]:
        self._refuse_flaws(metric)
        name = self.stage(stage)["name"]
        present = self._metrics["stages"].get(name, [])
        if not (found := [series for series in present if series["metric"] == metric]):
            hint = did_you_mean(metric, (series["metric"] for series in present if "source" in series))
            hint += f"; {pattern}" if (pattern := self._metrics.get("hint")) else ""
            raise Missing(f"no value of {metric} was found{in_stage(self.job, name)}{hint}")
        for series in found:
            if series["problem"]:
                raise Missing(series["problem"])
        return found

    def _refuse_flaws(self, metric: str | None) -> None:
        for flaw in self.flaws:
            if flaw.kind != "nan" and flaw.metric in (None, metric):
                raise CannotJudge(flaw.message)
