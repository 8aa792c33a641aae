"""report.html: one offline file that reads fully without scripts."""

from dataclasses import dataclass
from pathlib import Path

from traingate.records.build_folder import INDEX
from traingate.records.results_folder import index_page
from traingate.records.summary import Summary
from traingate.report import overview
from traingate.report.accounts import Account, account_of
from traingate.report.advice import last_step
from traingate.report.figures import Chart
from traingate.report.findings import Problem, count_states
from traingate.report.incidents import Incident, find_incidents
from traingate.report.listing import case_entries
from traingate.report.notes import notes_of
from traingate.report.scopes import MOST_SCOPES, scopes_of
from traingate.report.sections import plan_sections
from traingate.report.templates import macro, render
from traingate.report.words import printable

_PAGE_BYTES = 9_000_000  # what incidents, suites and cases may take of a page of under 10 MB
_FRAME_BYTES = 1_000  # for a suite, in report.html itself
# For the whole page. Findings beyond these still stand in their cases' entries.
_MOST_DETAILED, _MOST_ROWS, _MOST_ROWS_OF_A_CARD = 40, 600, 100


@dataclass(frozen=True, slots=True)
class Card:
    """An incident: its first finding in detail, then a row for each of some others."""

    account: Account
    anchor: str
    is_detailed: bool
    rows: list[tuple[Problem, str]]
    chart: Chart | None

    @property
    def left_out(self) -> int:
        return len(self.account.examples) - len(self.rows) - self.is_detailed


def render_report(summary: Summary) -> str:
    counts, incidents = count_states(summary["suites"]), find_incidents(summary)
    neighbours = set(summary["place"]["neighbours"] if "place" in summary else ()) - {summary["build"]}
    sections, charts = plan_sections(summary, incidents[:_MOST_DETAILED])
    anchors = {id(one.case): one.anchor for section in sections for one in section.outcomes.values()}
    cards = _cards(summary, incidents, charts)
    told = macro("incident.html", "incidents")(cards, neighbours, lambda finding: anchors[id(finding.case)])

    shown = [section for section in sections if not section.is_empty]
    bodies = {section.anchor: macro("suite.html", "body")(section, neighbours) for section in shown}
    room = _PAGE_BYTES - sum(
        len(printable(part).encode()) + _FRAME_BYTES for part in (told, *bodies.values())
    )
    entries, shortened = case_entries([list(section.outcomes.values()) for section in shown], room)
    scopes = scopes_of(summary)
    return render(
        "report.html",
        summary=summary,
        history=summary.get("history"),
        neighbours=neighbours,
        index=_index_name(summary),
        state=overview.build_state(summary["verdict"], summary["complete"]),
        headline=overview.headline(summary, counts),
        explanation=overview.explanation(summary),
        tally=overview.tally(counts),
        notes=notes_of(summary),
        cards=cards,
        incidents=told,
        scopes=scopes[:MOST_SCOPES],
        other_scopes=len(scopes[MOST_SCOPES:]),
        in_cards=[card.account.incident.first.check for card in cards if card.is_detailed],
        has_errors=any("errors" in check for suite in summary["suites"] for check in suite["checks"]),
        last_step=last_step(summary, incidents),
        sections=sections,
        bodies=bodies,
        entries=entries,
        shortened=shortened,
    )


def _index_name(summary: Summary) -> str:
    page = index_page(Path(summary["place"]["folder"]).parent) if "place" in summary else None
    return page.name if page else INDEX


def _cards(summary: Summary, incidents: list[Incident], charts: dict[int, Chart]) -> list[Card]:
    cards, room = [], _MOST_ROWS
    for place, incident in enumerate(incidents):
        is_detailed = place < _MOST_DETAILED
        account = account_of(summary, incident, is_detailed)
        shown = max(1, min(room, _MOST_ROWS_OF_A_CARD))
        # A check that belongs to no case has no other place on the page.
        rows = [row for n, row in enumerate(account.examples[is_detailed:]) if n < shown or not row[0].case]
        room -= len(rows)
        cards.append(Card(account, f"i{place + 1}", is_detailed, rows, charts.get(id(incident.first.check))))
    return cards
