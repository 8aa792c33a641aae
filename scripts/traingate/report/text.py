"""Summaries of bounded length for mail, chat and pull requests."""

import re

from traingate.records.summary import Summary
from traingate.report.accounts import Account, account_of, place_of
from traingate.report.advice import NextStep, last_step
from traingate.report.findings import count_states
from traingate.report.incidents import find_incidents
from traingate.report.notes import notes_of
from traingate.report.overview import explanation, headline, identity, tally
from traingate.report.scopes import MOST_SCOPES, scopes_of
from traingate.report.words import CODE, counted, first_lines, moment, one_line, printable

_MARKDOWN_CHARACTERS = 20_000  # for the incidents; a GitHub comment holds 65,536
_EXAMPLES, _DETAIL_LINES = 5, 40


def short_summary(summary: Summary) -> str:
    counts, incidents = count_states(summary["suites"]), find_incidents(summary)
    accounts = [account_of(summary, incident) for incident in incidents[:3]]
    lines = [f"{headline(summary, counts)}: {identity(summary)}", explanation(summary), tally(counts)]
    for account in accounts:
        finding, text = account.examples[0]
        example = ": ".join(filter(None, (place_of(finding, account.incident), one_line(text, 160))))
        lines.append(f"- {account.title}{_date(account)}: {example}")
    if rest := len(incidents[3:]):
        lines.append(f"- and {counted(rest, 'more incident')} in the report")
    notes = {note.kind: note for note in reversed(notes_of(summary))}
    lines += [f"{kind.capitalize()}: {''.join(note.text)}" for kind, note in reversed(notes.items())]
    lines += [f"{label}: {text}" for scope in scopes_of(summary)[:1] for label, text in scope.lines]
    lines = [one_line(line, 400) for line in lines if line]
    steps = [*(step for account in accounts for step in account.steps), last_step(summary, incidents)]
    lines += [f"Next: {printable(step.command)}" for step in steps[:1] if step]
    if summary["ci"] and summary["ci"]["link"]:
        lines.append(one_line(summary["ci"]["link"], 2000))
    return "\n".join(lines) + "\n"


def markdown_summary(summary: Summary) -> str:
    counts, incidents = count_states(summary["suites"]), find_incidents(summary)
    blocks = [
        f"## traingate: {headline(summary, counts)}",
        _escaped(f"{explanation(summary)} {tally(counts)}"),
        _escaped(f"This is {identity(summary)}, started {moment(summary['started'])}."),
        "\n".join(f"- **{n.kind.capitalize()}:** {_escaped(''.join(n.text))}" for n in notes_of(summary)),
    ]
    room = _MARKDOWN_CHARACTERS
    for place, incident in enumerate(incidents):
        block = _markdown_account(account_of(summary, incident))
        if (room := room - len(block)) < 0 and place:
            blocks.append(
                f"And {counted(len(incidents) - place, 'more incident')}: report.html lists them all."
            )
            break
        blocks.append(block)
    scopes = scopes_of(summary)
    for scope in scopes[:MOST_SCOPES]:
        blocks.append(f"**Scope of {_escaped(scope.where)}**")
        blocks.append("\n".join(f"- {label}: {_escaped(text)}" for label, text in scope.lines))
    if rest := len(scopes[MOST_SCOPES:]):
        blocks.append(f"And {counted(rest, 'other scope')}: report.html has them all.")
    if step := last_step(summary, incidents):
        blocks.append(_script([step]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_account(account: Account) -> str:
    items = [
        ": ".join(filter(None, (_code(one_line(place_of(finding, account.incident))), _escaped(text))))
        for finding, text in account.examples[:_EXAMPLES]
    ]
    if rest := len(account.examples[_EXAMPLES:]):
        items.append(f"and {counted(rest, 'other')}")
    items += [f"{label}: {_escaped(text)}" for label, text in account.facts]
    blocks = [
        f"**{_escaped(account.title)}** {_escaped(_date(account))}".rstrip(),
        "\n".join(f"- {item}" for item in items if item),
        _block(first_lines(account.incident.first.details, _DETAIL_LINES)),
        _script(account.steps),
    ]
    return "\n\n".join(filter(None, blocks))


def _date(account: Account) -> str:
    return f" ({''.join(account.date)})" if account.date else ""


def _script(steps: list[NextStep]) -> str:
    return _block("\n".join(f"# {step.purpose}\n{printable(step.command)}" for step in steps), "sh")


def _block(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _code(text: str) -> str:
    fence, padding = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _escaped(text: str) -> str:
    r"""Text that makes no markup but code, no link and no mention, and still reads well unrendered.

    >>> print(_escaped("test_loss <b> *x* _y_ `a*b`"))
    test_loss &lt;b> \*x\* \_y\_ `a*b`
    """
    parts = CODE.split(one_line(text, 1000))
    return "".join(f"`{part}`" if place % 2 else _plain(part) for place, part in enumerate(parts))


def _plain(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;")
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+>=]|(?<=^\d)[.)]", r"\\\g<0>", text)
    return re.sub(r"@|:(?=//)|www(?=\.)", "\\g<0>\u2060", text)
