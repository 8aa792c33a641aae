"""The one place that decides whether a case's evidence is whole, its own and finite."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from traingate.checks.expectations import shortfalls
from traingate.checks.outcome import FlawKind, number
from traingate.checks.track import track_of
from traingate.records.job import Job
from traingate.records.series import CaseMetrics, Series, Source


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
    return flaws + sorted(not_finite, key=lambda flaw: flaw.step or 0), [
        *metrics.get("warnings", []),
        *warnings.values(),
    ][:4]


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
