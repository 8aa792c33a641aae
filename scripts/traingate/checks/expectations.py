"""Whether each source gave the steps, instances and ranks that its `expect` asks for."""

from collections.abc import Collection, Iterator

import numpy as np

from traingate.checks.steps import distinct, goes_round
from traingate.checks.track import Track, track_of
from traingate.records.job import Job, Stage
from traingate.records.series import NO_STEP, CaseMetrics, Source

ByStage = dict[str, list[Track]]  # of one metric


def workers_of(stage: Stage) -> int:
    return stage["ranks"] - sum(role["count"] for role in stage["roles"].values() if role["server"])


def shortfalls(
    job: Job, sources: list[Source], metrics: CaseMetrics, named: Collection[str], parts: list[list[str]]
) -> Iterator[tuple[str | None, str]]:
    """Each with the metric that is short, or None if the whole run is."""
    for index, source in enumerate(sources):
        if "{rank}" in (source["file"] or "") and "ranks" not in source["expect"]:
            yield from _ranks_without_a_file(job, source, index, metrics)
        if not source["expect"]:
            continue
        given: dict[str, ByStage] = {}
        for stage, found in metrics["stages"].items():
            for series in found:
                if series.get("source") == index:
                    given.setdefault(series["metric"], {}).setdefault(stage, []).append(track_of(series))
        if given:
            yield from _Expectation(job, source["expect"], given, parts).shortfalls(named)
        else:
            yield (
                None,
                f"no value of {source['name'] or 'any metric'} was found for `expect`",
            )


def lacks_ranks(found: int, workers: int, job: Job) -> bool:
    """A name with {rank} expects a file from each rank, or else from each node."""
    return 0 < found < workers and not found == job["nodes"] > 1


def _ranks_without_a_file(
    job: Job, source: Source, index: int, metrics: CaseMetrics
) -> Iterator[tuple[None, str]]:
    for stage in job["stages"]:
        ranks = {s["rank"] for s in metrics["stages"].get(stage["name"], []) if s.get("source") == index}
        if lacks_ranks(len(ranks), workers_of(stage), job):
            found = f"{source['file']} has values for {len(ranks)} of {workers_of(stage)} ranks"
            yield None, f"{found}; if that is meant, declare `expect: {{ranks: {len(ranks)}}}`"


class _Expectation:
    """A format gives many metrics. One must meet it in full, and so must each that the suite names."""

    def __init__(self, job: Job, expect: dict[str, int], given: dict[str, ByStage], parts: list[list[str]]):
        self.expect, self.given, self.parts = expect, given, parts
        self.workers = {stage["name"]: workers_of(stage) for stage in job["stages"]}
        self.last_steps: dict[str, int] = {}  # NO_STEP in a stage that counts none
        self.last_in_series: dict[str, int] = {}  # of metrics that are logged more than once
        for stages in given.values():
            for stage, tracks in stages.items():
                ends = [int(track.steps.max()) for track in tracks]
                self.last_steps[stage] = max(self.last_steps.get(stage, NO_STEP), *ends)
                if _length(tracks) > 1:
                    self.last_in_series[stage] = max(self.last_in_series.get(stage, NO_STEP), *ends)
        self.has_steps = max(self.last_steps.values()) != NO_STEP

    def shortfalls(self, named: Collection[str]) -> Iterator[tuple[str | None, str]]:
        reasons = []
        for metric in sorted(self.given, key=lambda name: -max(map(_length, self.given[name].values()))):
            if not (reason := self._shortfall(metric, in_full=True) or self._unusable(metric, named)):
                break
            reasons.append(reason)
        else:
            yield None, reasons[0]
        for metric in self.given:
            if metric in named and (reason := self._shortfall(metric, in_full=False)):
                yield metric, reason

    def _unusable(self, metric: str, named: Collection[str]) -> str:
        """A metric that the suite names is examined for NaN anyway."""
        tracks = [track for found in self.given[metric].values() for track in found]
        if metric not in named and any(track.first_not_finite() is not None for track in tracks):
            return f"{metric} has the steps expected, but is not finite"
        return ""

    def _shortfall(self, metric: str, in_full: bool) -> str:
        stages = self.given[metric]
        counted = {stage: tracks for stage, tracks in stages.items() if not self._is_final(stage, stages)}
        if in_full and not counted:  # Only a final value: it is one step, or none beside other steps.
            counted = stages
        for stage, tracks in stages.items():
            counts = {
                "instances": len({track.instance for track in tracks}),
                "ranks": len({track.rank for track in tracks}),
            }
            if counts["ranks"] == self.workers[stage] < max(self.workers.values()):
                del counts["ranks"]  # This stage has no more.
            if stage in counted and "steps" in self.expect:
                counts["steps"] = self._steps([stages[part] for part in self._run_of(stage, counted)])
            for what, count in counts.items():
                if count < self.expect.get(what, 0):
                    where = f" in the stage {stage}" if len(self.workers) > 1 else ""
                    return f"{metric} has {count} of the {self.expect[what]} {what} expected{where}"
        return ""

    def _is_final(self, stage: str, stages: ByStage) -> bool:
        """Logged once at the last step, or with no step by a format whose other metrics have them."""
        tracks, end = stages[stage], self.last_steps[stage]
        if not self.has_steps:
            return all(len(track.values) == 1 for found in stages.values() for track in found)
        if all(track.steps.max() == NO_STEP for track in tracks):
            return True
        earliest = self.last_in_series.get(stage, end)
        if not all(len(track.steps) == 1 and track.steps[0] >= earliest for track in tracks):
            return False
        # A stage of one step is an evaluation after training, unless its number shows a run that was cut.
        is_late = end >= min(max(self.last_steps.values()), self.expect.get("steps", 0))
        return is_late or stage in self.last_in_series

    def _run_of(self, stage: str, stages: ByStage) -> list[str]:
        """With the stages that it goes on from or that go on from it, and those that a check joins it to."""
        runs: list[list[str]] = []
        for name, tracks in stages.items():
            if runs and _goes_on(stages[runs[-1][-1]], tracks):
                runs[-1].append(name)
            else:
                runs.append([name])
        joined = (part for run in runs + self.parts if stage in run for part in run)
        return [part for part in dict.fromkeys(joined) if part in stages]

    def _steps(self, run: list[list[Track]]) -> int:
        """Those of the rank that has the fewest."""
        shortest = [min(tracks, key=_count) for tracks in run]
        if all(track.steps.max() == NO_STEP for track in shortest):
            return 0 if self.has_steps else sum(len(track.values) for track in shortest)
        if len(shortest) == 1:
            return _count(shortest[0])
        return len(distinct(np.concatenate([track.steps for track in shortest])))


def _goes_on(earlier: list[Track], later: list[Track]) -> bool:
    """The later stage begins after the earlier one's end, and no further from it than steps lie apart."""
    ended, begins = max(int(t.steps.max()) for t in earlier), min(int(t.steps[0]) for t in later)
    if not begins > ended != NO_STEP:
        return False
    before, after = distinct(earlier[0].steps), distinct(later[0].steps)
    gaps = np.concatenate([np.diff(before) if len(before) > 1 else before, np.diff(after)])
    return bool(begins - ended <= gaps.max(initial=1))


def _length(tracks: list[Track]) -> int:
    return int(np.count_nonzero(tracks[0].steps != NO_STEP))


def _count(track: Track) -> int:
    """A step that comes again counts once, unless the count begins anew in each epoch, with new values."""
    steps = track.steps
    if not track.counts_on and goes_round(steps) and (steps[1:][steps[1:] < steps[:-1]] <= steps[0]).all():
        return len(np.unique(np.stack([steps, track.values.view(np.int64)], axis=1), axis=0))
    return len(distinct(track.steps)) or len(track.values)
