"""What the page shows of each suite."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from traingate.records.summary import CheckResult, SuiteResult, Summary, Trend
from traingate.report import figures
from traingate.report.findings import GRAVITY, count_states, retries, suite_state, warnings_of
from traingate.report.heatmap import HeatMap, heat_map
from traingate.report.incidents import Incident
from traingate.report.notes import gaps_of
from traingate.report.outcomes import CaseView, CheckTotal, judge_cases, total_checks
from traingate.report.overview import tally

_MOST_TRENDS, _MOST_GRIDS = 200, 2


@dataclass(slots=True)
class SuiteSection:
    suite: SuiteResult
    anchor: str
    state: str
    tally: str
    outcomes: dict[str, CaseView]
    heat_map: HeatMap
    totals: list[CheckTotal]
    grids: list[CheckResult] = field(default_factory=list)  # that no incident shows
    charts: list[figures.Chart] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """A skipped suite's line in the list of suites says all there is."""
        return self.state == "skip" and not self.remarks

    @property
    def shares(self) -> list[tuple[str, int]]:
        """How many cases are in each state, gravest first."""
        counts = Counter(outcome.state for outcome in self.outcomes.values())
        return sorted(counts.items(), key=lambda pair: GRAVITY[pair[0]])

    @property
    def remarks(self) -> list[tuple[str, list[tuple[str, int]]]]:
        """Kinds of remark, each with its distinct texts and how often they occur."""
        cases, checks = self.suite["cases"], self.suite["checks"]
        skipped = {case["id"] for case in cases if case["status"] == "skipped"}
        texts = {
            "Now passes": [
                f"{check['name']} is still listed in known_failures: {check['known']}"
                for check in checks
                if check["verdict"] == "pass" and check.get("known")
            ],
            "Warning": [f"{check['name']}: {text}" for check in checks for text in warnings_of(check)]
            + [text for case in cases for text in case.get("warnings", ())],
            "Earlier attempt": [end for case in cases for end in retries(case)],
            "Not covered": gaps_of(self.suite),
            "Case skipped": [
                c["reason"] for c in cases if c["id"] in skipped and c["reason"] != self.suite["reason"]
            ],
            "Check skipped": [
                f"{check['name']}: {check['message']}"
                for check in checks
                if check["verdict"] == "skip"
                and not check.get("known")
                and skipped.isdisjoint(check["cases"])
            ],
        }
        return [(kind, Counter(found).most_common()) for kind, found in texts.items() if found]


def plan_sections(
    summary: Summary, incidents: list[Incident]
) -> tuple[list[SuiteSection], dict[int, figures.Chart]]:
    """The sections in the incidents' order, and the charts of their first checks, by each check's id()."""
    sections = [_section(suite, f"s{place}") for place, suite in enumerate(summary["suites"])]
    places = {id(one.first.suite): n for n, one in reversed(list(enumerate(incidents)))}
    sections.sort(key=lambda section: (places.get(id(section.suite), len(incidents)), GRAVITY[section.state]))
    trends: dict[str, list[Trend]] = defaultdict(list)
    for trend in summary["history"]["trends"][:_MOST_TRENDS] if "history" in summary else []:
        if len(trend["values"]) > 1:
            trends[trend["suite"]].append(trend)
    heads = {id(incident.first.check) for incident in incidents if incident.first.check}
    wanted = []
    for section in sections:
        checks = section.suite["checks"]
        watched = trends[section.suite["name"]]
        section.trends = [check["trend"] for check in checks if "trend" in check][:_MOST_TRENDS] + watched
        drawn = (check for check in checks if {"grid", "errors"} & check.keys() and id(check) not in heads)
        section.grids = list(islice(drawn, _MOST_GRIDS))
        own = [check for check in checks if id(check) in heads]
        wanted.append(figures.candidates(section.suite, section.outcomes, watched, own))
    in_cards: dict[int, figures.Chart] = {}
    for section, charts in zip(sections, figures.draw_most_telling(wanted), strict=True):
        in_cards |= {id(chart.check): chart for chart in charts if id(chart.check) in heads}
        section.charts = [chart for chart in charts if id(chart.check) not in heads]
    return sections, in_cards


def _section(suite: SuiteResult, anchor: str) -> SuiteSection:
    counts, outcomes = count_states([suite]), judge_cases(suite, anchor)
    grid = heat_map(suite, list(outcomes.values()))
    return SuiteSection(
        suite, anchor, suite_state(suite, counts), tally(counts), outcomes, grid, total_checks(suite)
    )
