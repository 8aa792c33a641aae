"""The one place that decides whether a case's evidence is whole, its own and finite."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from traingate.checks.expectations import shortfalls
from traingate.checks.outcome import FlawKind, number
from traingate.checks.track import track_of
from traingate.records.job import Job, Stage
from traingate.records.series import Alarm, CaseMetrics, Series, Source


@dataclass(frozen=True)
class Flaw:
    kind: FlawKind
    message: str
    metric: str | None = None  # None if it touches everything
    step: int | None = None


@dataclass
class Needs:
    """What a suite relies on in a case."""

    metrics: dict[str, int] = field(default_factory=dict)  # those that it names, each with its warm-up
    parts: list[list[str]] = field(default_factory=list)  # stages that together make one run
    warmed: set[tuple[str, str | None]] = field(
        default_factory=set
    )  # metric and stage of checks that warm up
    stops_early: Collection[str] = ()  # stages that the user lets stop before their total
    resumes: set[str] = field(default_factory=set)  # stages whose length a resume check judges
    tolerated: Collection[str] = ()  # patterns of alarms that are only warnings


def examine(
    job: Job, sources: list[Source], metrics: CaseMetrics, needs: Needs
) -> tuple[list[Flaw], list[str]]:
    """The flaws of a case that ended well, the gravest first, and warnings."""
    named = {source["name"]: 0 for source in sources if source["name"]} | needs.metrics
    flaws = [Flaw("unsound", "; ".join(metrics["problems"][:3]))] if metrics["problems"] else []
    not_finite: list[Flaw] = []
    warnings: dict[str, str] = {}
    for series, stage in _all_series(metrics):
        name, where = series["metric"], in_stage(job, stage)
        warmup = named.get(name, 0) and named[name] * _warms_up(series, stage, job, metrics, needs)
        if name in named and series["problem"]:
            flaws.append(Flaw("missing", series["problem"] + where, name))
        elif name in named and (flaw := first_not_finite(series, warmup, where)):
            not_finite.append(flaw)
        elif name not in warnings and (flaw := first_not_finite(series, 0, where)):
            why = "that is within the warm-up" if name in named else "the suite does not name this metric"
            warnings[name] = f"{flaw.message}; {why}"
    for metric, message in shortfalls(job, sources, metrics, named.keys(), needs.parts):
        flaws.append(Flaw("missing", message, metric))
    for alarm in metrics.get("alarms", []):
        if not _is_explained(alarm, job, sources, metrics, needs, named):
            message = alarm["message"] + in_stage(job, alarm["stage"])
            if _is_tolerated(message, needs):
                warnings[alarm["metric"] or message] = f"{message}; that is tolerated"
            elif alarm["kind"] == "nan":
                warnings.pop(alarm["metric"] or "", "")
                not_finite.append(Flaw("nan", message, alarm["metric"], alarm["step"]))
            elif alarm["kind"] == "crash":
                flaws.insert(0, Flaw("unsound", f"{message}, though the exit status was 0"))
            else:
                advice = "; if that is meant, declare `stops_early: true`" * (alarm["kind"] == "short")
                flaws.append(Flaw("missing", message + advice, alarm["metric"]))
    return flaws + sorted(not_finite, key=lambda flaw: flaw.step or 0), [
        *metrics.get("warnings", []),
        *warnings.values(),
    ][:4]


def _is_tolerated(message: str, needs: Needs) -> bool:
    import regex  # It takes a while to load.

    return any(regex.search(pattern, message) for pattern in needs.tolerated)


def _is_explained(
    alarm: Alarm, job: Job, sources: list[Source], metrics: CaseMetrics, needs: Needs, named: Collection[str]
) -> bool:
    """Whether the plan accounts for it, or a metric that the suite names shows the same."""
    stage = next(stage for stage in job["stages"] if stage["name"] == alarm["stage"])
    probe, found = _probe_of(stage), metrics["stages"].get(stage["name"], [])
    if probe["role"] != "main":  # The probe alters these starts, and reports how they ended.
        return True
    if alarm["kind"] == "nan":
        at = alarm["last"]
        own = (series["values"] for series in found if series["metric"] in named)
        return at is not None and any(at < len(values) and not np.isfinite(values[at]) for values in own)
    if probe.get("steps"):  # It ends the trainer in mid-log, and a rank may die of its peer's end.
        return True
    if alarm["kind"] == "gap":
        return any(series["metric"] == alarm["metric"] in named for series in found)
    if alarm["kind"] == "crash":
        return False
    lengths = {len(series["values"]) for series in found} | {alarm["step"], (alarm["step"] or 0) + 1}
    is_as_planned = not lengths.isdisjoint(planned_steps(stage, sources))
    return is_as_planned or stage["name"] in {*needs.stops_early, *needs.resumes}


def planned_steps(stage: Stage, sources: list[Source]) -> set[int]:
    """What `expect` and the probe say of a stage's length."""
    own = (source for source in sources if source.get("stage") in (None, stage["name"]))
    return set(filter(None, [_probe_of(stage).get("steps"), *(s["expect"].get("steps") for s in own)]))


def _probe_of(stage: Stage) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(stage.get("env", {}).get("TRAINGATE_PROBE") or "{}")
    return options | {"role": options.get("role") or "main"}


def first_not_finite(series: Series, warmup: int, where: str = "") -> Flaw | None:
    track = track_of(series)
    if (found := track.part(slice(warmup, None)).first_not_finite()) is None:
        return None
    at, name = warmup + found, series["metric"]
    message = f"{track.subject(name)} is {number(track.values[at])} {track.place(at)}{where}"
    return Flaw("nan", message, name, track.step(at))


def _warms_up(series: Series, stage: str, job: Job, metrics: CaseMetrics, needs: Needs) -> bool:
    """In the stage that a check reads, and in others that train from the start: not after a resume."""
    name, is_last = series["metric"], stage == job["stages"][-1]["name"]
    if (name, stage) in needs.warmed or (is_last and (name, None) in needs.warmed):
        return True
    start = min(other["steps"][0] for other, _ in _all_series(metrics) if other["metric"] == name)
    return bool(series["steps"][0] == start) and len(series["values"]) > needs.metrics[name]


def _all_series(metrics: CaseMetrics) -> Iterator[tuple[Series, str]]:
    for stage, found in metrics["stages"].items():
        for series in found:
            yield series, stage


def in_stage(job: Job, stage: str) -> str:
    return f" in the stage {stage}" if len(job["stages"]) > 1 else ""
