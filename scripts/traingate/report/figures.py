"""Which figures a report gets. Each costs time, so the most telling few are drawn."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from traingate.records.series import MEASURED_BY_RUNNER
from traingate.records.summary import CheckResult, Line, SuiteResult, Trend, describe
from traingate.report.outcomes import CaseView
from traingate.report.words import counted, movement

MOST_FIGURES = 14
_MOST_LINES = 6
_SPEED = re.compile(r"time|second|throughput|per_s|speed|flops")

Legend = list[tuple[str, str]]  # CSS class and label


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    subtitle: str
    svg: Markup
    legend: Legend
    check: CheckResult | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    urgency: int  # 0 is drawn first
    draw: Callable[[], Chart]


def draw_most_telling(suites: Sequence[Sequence[Candidate]]) -> list[list[Chart]]:
    queue = sorted(
        (candidate.urgency, turn, suite)
        for suite, candidates in enumerate(suites)
        for turn, candidate in enumerate(candidates)
    )
    charts: list[list[Chart]] = [[] for _ in suites]
    for _, turn, suite in queue[:MOST_FIGURES]:
        charts[suite].append(suites[suite][turn].draw())
    return charts


def candidates(
    suite: SuiteResult, outcomes: dict[str, CaseView], trends: list[Trend], featured: list[CheckResult]
) -> list[Candidate]:
    """`featured` are the checks that head its incidents."""
    found = [Candidate(0, partial(_comparison, check)) for check in featured if _has_curve(check)]
    found += [Candidate(0, partial(_trend, check["trend"], check)) for check in featured if "trend" in check]
    if any("scope" in check for check in suite["checks"]) and not trends:
        return found  # The probe's map of layers says more than a loss curve, and needs no Matplotlib.
    changed = [check["trend"] for check in suite["checks"] if "trend" in check and check["verdict"] == "pass"]
    changed += [trend for trend in trends if trend["changes"]]
    found += [Candidate(1 if n < 2 else 5, partial(_trend, trend)) for n, trend in enumerate(changed[:4])]
    compared = {check["metric"] for check in suite["checks"] if _has_curve(check)}
    curves = {
        metric: drawable
        for metric, lines in suite.get("lines", {}).items()
        if (drawable := [line for line in lines if len(line["steps"]) > 1])
        and (len(drawable) > 1 or metric not in compared)
    }
    for n, metric in enumerate(sorted(curves, key=lambda metric: "loss" not in metric)[:2]):
        found.append(Candidate(5 if n else 2, partial(_overlay, metric, curves[metric], outcomes)))
    passed = [check for check in suite["checks"] if check["verdict"] == "pass" and _has_curve(check)]
    if passed:
        found.append(
            Candidate(3, partial(_comparison, max(passed, key=lambda check: check.get("used") or 0)))
        )
    for metric, by_ranks in _speeds(suite, wall_time=bool(found)):
        if len(by_ranks) > 1:
            found.append(Candidate(4, partial(_scaling, metric, by_ranks)))
            break
    return found


def sparkline(values: Sequence[float | None]) -> str:
    """The points of a word-sized polyline, in a box of 120 by 24.

    >>> sparkline([1, None, 3]), sparkline([100, 100.1])
    ('2,22 118,2', '2,12 118,12')
    """
    recent = values[-60:]
    points = [(x, y / 4) for x, y in enumerate(recent) if y is not None]  # quarters never overflow
    low, high = min((y for _, y in points), default=0), max((y for _, y in points), default=0)
    span = max(high - low, abs(high) / 10) or 1  # so that a wobble does not look like a swing
    step, middle = 116 / max(len(recent) - 1, 1), (low + high) / 2
    return " ".join(f"{2 + step * x:.0f},{12 - (y - middle) / span * 20:.0f}" for x, y in points)


def _has_curve(check: CheckResult) -> bool:
    return "curve" in check and len(check["curve"]["steps"]) > 1


def _speeds(suite: SuiteResult, wall_time: bool) -> list[tuple[str, dict[int, list[float]]]]:
    """The trainer's own timings first. Wall time, which every case has, is not worth importing Matplotlib."""
    speeds: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in suite["cases"]:
        for metric, value in case["values"].items():
            if (
                value is not None
                and _SPEED.search(metric)
                and (wall_time or metric not in MEASURED_BY_RUNNER)
            ):
                speeds[metric][case["ranks"]].append(value)
    return sorted(speeds.items(), key=lambda pair: pair[0] in MEASURED_BY_RUNNER)


def _comparison(check: CheckResult) -> Chart:
    from traingate.report import drawing

    curve, step = check["curve"], check["first_step"]
    style = _line_style(0, check["verdict"] == "fail")
    legend = [(style, "this case"), ("reference", "reference"), ("band", "tolerance")]
    if step is not None:
        legend.append(("mark", f"first bad step, {step}"))
    remarks = [describe(check["params"]), _gaps([*curve["values"], *curve["reference"]])]
    if check["verdict"] == "pass":
        remarks.append(f"the closest pass of {check['name']}")
    title = f"{check['metric'] or check['name']} by step"
    return Chart(
        title, "; ".join(filter(None, remarks)), drawing.comparison(curve, step, style), legend, check
    )


def _overlay(metric: str, lines: list[Line], outcomes: dict[str, CaseView]) -> Chart:
    from traingate.report import drawing

    lines = [line for line in lines if line["case"] in outcomes]
    lines = sorted(lines, key=lambda line: not outcomes[line["case"]].needs_attention)[:_MOST_LINES]
    shown = [outcomes[line["case"]] for line in lines]
    params = [outcome.case["params"] for outcome in shown]
    shared = {
        axis: value
        for one in params[:1]
        for axis, value in one.items()
        if all(p.get(axis) == value for p in params)
    }
    legend = []
    for place, outcome in enumerate(shown):
        label = describe(
            {axis: value for axis, value in outcome.case["params"].items() if axis not in shared}
        )
        state = f" ({outcome.words})" if outcome.needs_attention else ""
        legend.append((_line_style(place, outcome.needs_attention), (label or metric) + state))
    remarks = [
        f"{len(shown)} of {counted(len(outcomes), 'case')}" if len(shown) < len(outcomes) else "",
        describe(shared),
        _gaps([value for line in lines for value in line["values"]]),
    ]
    svg = drawing.overlay(lines, [style for style, _ in legend])
    return Chart(f"{metric} by step", "; ".join(filter(None, remarks)), svg, legend)


def _line_style(place: int, is_wrong: bool) -> str:
    """Red is for what went wrong, and for nothing else."""
    return f"k{place} wrong" if is_wrong else f"k{place}"


def _trend(trend: Trend, check: CheckResult | None = None) -> Chart:
    from traingate.report import drawing

    legend = [
        (
            "mark suspect" if change["suspect"] else "mark",
            f"{movement(change['before'], change['after'])} in {trend['builds'][change['index']]}"
            + (" (only a suspect)" if change["suspect"] else ""),
        )
        for change in trend["changes"][-4:]
    ]
    title = f"{trend['metric']} over {counted(len(trend['builds']), 'build')}"
    return Chart(title, describe(trend["params"]), drawing.history(trend), legend, check)


def _scaling(metric: str, by_ranks: dict[int, list[float]]) -> Chart:
    from traingate.report import drawing

    spread = any(len(values) > 1 for values in by_ranks.values())
    legend = [("k0", "median"), ("band", "range over cases")] if spread else []
    return Chart(f"{metric} by number of ranks", "", drawing.scaling(by_ranks), legend)


def _gaps(values: list[float | None]) -> str:
    return "gaps are missing, NaN or infinite" if None in values else ""
