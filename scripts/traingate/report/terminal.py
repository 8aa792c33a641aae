"""The end of a run in a terminal or a CI log: the incidents first, the verdict last."""

from pathlib import Path
from typing import IO

from rich.console import Console
from rich.text import Text

from traingate.records.summary import Summary
from traingate.report.accounts import Account, account_of, date_of, place_of, title_of
from traingate.report.advice import NextStep, last_step
from traingate.report.findings import STATES, count_states, log_of, suite_state
from traingate.report.incidents import Incident, find_incidents
from traingate.report.notes import notes_of
from traingate.report.overview import build_state, explanation, headline, identity, tally
from traingate.report.scopes import MOST_SCOPES, scopes_of
from traingate.report.words import counted, first_lines, last_lines, one_line, printable

_DETAILED, _LISTED, _EXAMPLES, _LOG_LINES, _DETAIL_LINES, _SUITES = 5, 20, 3, 10, 60, 30
_STYLES = {"pass": "bold blue", "known": "bold magenta", "skip": "dim"}
_STYLES |= dict.fromkeys(("fail", "crashed", "timeout"), "bold red")


class _Printer:
    def __init__(self, file: IO[str] | None) -> None:
        # Soft wrapping leaves long commands and paths whole, so that they can be copied.
        self.console = Console(
            file=file, color_system=None if file else "auto", soft_wrap=True, highlight=False
        )

    def line(self, *parts: str | tuple[str, str]) -> None:
        text = Text()
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            encoding = self.console.encoding
            text.append(printable(words).encode(encoding, "replace").decode(encoding), style)
        self.console.print(text)

    def step(self, step: NextStep, indent: str = "") -> None:
        self.line((f"{indent}{step.purpose}:", "dim"))
        self.line(f"{indent}  ", step.command)


def print_verdict(summary: Summary, report_path: Path, file: IO[str] | None = None) -> None:
    incidents, out = find_incidents(summary), _Printer(file)
    for place, incident in enumerate(incidents[:_LISTED]):
        if place <= _DETAILED:
            out.line()
        _print_title(out, incident)
        if place < _DETAILED:
            _print_account(out, account_of(summary, incident), report_path.parent)
    if rest := len(incidents[_LISTED:]):
        out.line(f"and {counted(rest, 'more incident')} in the report")

    _print_scopes(out, summary)
    _print_suites(out, summary)
    if notes := notes_of(summary):
        out.line()
    for note in notes:
        out.line((f"{note.kind.capitalize()}:", "bold"), " ", one_line("".join(note.text), 600))
    if step := last_step(summary, incidents):
        out.line()
        out.step(step)

    out.line()
    state = build_state(summary["verdict"], summary["complete"])
    if reason := explanation(summary):
        out.line(one_line(reason, 2000))
    counts = count_states(summary["suites"])
    verdict = (headline(summary, counts).upper(), _STYLES.get(state, "bold yellow"))
    out.line(verdict, f": {one_line(identity(summary))}. {tally(counts)}".rstrip())
    out.line("Report: ", str(report_path))


def _print_title(out: _Printer, incident: Incident) -> None:
    date = one_line("".join(date_of(incident)))
    title = one_line(title_of(incident), 600)
    out.line(_tag(incident.first.state), "  ", (title, "bold"), f" [{date}]" if date else "")


def _print_account(out: _Printer, account: Account, folder: Path) -> None:
    first = account.incident.first
    for finding, text in account.examples[:_EXAMPLES]:
        place = one_line(place_of(finding, account.incident))
        out.line("  - ", (place, "cyan"), ": " if place and text else "", one_line(text, 600))
    if rest := len(account.examples[_EXAMPLES:]):
        out.line((f"  - and {counted(rest, 'other')}", "dim"))
    for line in first_lines(first.details, _DETAIL_LINES).splitlines():
        out.line(f"    {line}")
    for label, text in account.facts:
        out.line((f"  {label}: ", "dim"), one_line(text, 1000))
    if account.log.strip() and first.case and not first.check:
        out.line(("  End of the log: ", "dim"), str(folder / (log_of(first.case) or first.case["folder"])))
        for line in last_lines(account.log, _LOG_LINES, 200).split("\n"):
            out.line((f"    | {line}", "dim"))
    for step in account.steps:
        out.step(step, "  ")


def _print_scopes(out: _Printer, summary: Summary) -> None:
    scopes = scopes_of(summary)
    for scope in scopes[:MOST_SCOPES]:
        out.line()
        out.line((f"Scope of {one_line(scope.where)}", "bold"))
        for label, text in scope.lines:
            out.line((f"  {label}: ", "dim"), one_line(text, 1000))
    if rest := len(scopes[MOST_SCOPES:]):
        out.line(f"and {counted(rest, 'other scope')} in the report")


def _print_suites(out: _Printer, summary: Summary) -> None:
    suites = sorted(summary["suites"], key=lambda s: ("fail", "error", "pass", "skip").index(s["verdict"]))
    width = max((len(one_line(suite["name"], 40)) for suite in suites[:_SUITES]), default=0)
    if suites:
        out.line()
    for suite in suites[:_SUITES]:
        counts = count_states([suite])
        state = suite_state(suite, counts)
        text = suite["reason"] if state == "skip" and suite["reason"] else tally(counts) or suite["reason"]
        if state == "pass" and len(suites) == len(suite["checks"]) == 1:  # as when two versions are compared
            text += f" {suite['checks'][0]['name']}: {suite['checks'][0]['message']}"
        tag, style = _tag(state)
        out.line((f"{tag:<7} ", style), f"{one_line(suite['name'], 40):<{width}}  ", (one_line(text), "dim"))
    if rest := len(suites[_SUITES:]):
        out.line(f"and {counted(rest, 'more suite')}")


def _tag(state: str) -> tuple[str, str]:
    return (STATES[state] if state == "error" else state).upper(), _STYLES.get(state, "bold yellow")
