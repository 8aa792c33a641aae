"""The entry of every case, in as much detail as the page has room for.

Each case is always listed with the names of the checks that it did not pass. Room that is left
goes to messages, commands and logs, and to cases that need attention before the others.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from markupsafe import Markup

from traingate.report.outcomes import CaseView
from traingate.report.templates import macro
from traingate.report.words import printable

_ALWAYS_IN_FULL = 100


def case_entries(suites: Sequence[Sequence[CaseView]], room: int) -> tuple[dict[str, Markup], bool]:
    """The entries by anchor, within `room` bytes if their names allow, and whether any was shortened."""
    if not any(suites):
        return {}, False
    full, brief, bare = (macro("case.html", name) for name in ("full", "brief", "bare"))
    # Suites take turns, so that a huge one cannot crowd out the others.
    turns = zip_longest(*(sorted(suite, key=lambda outcome: not outcome.needs_attention) for suite in suites))
    everyone = [outcome for turn in turns for outcome in turn if outcome]
    everyone.sort(key=lambda outcome: not outcome.needs_attention)

    entries = _Entries(room)
    if entries.fill(everyone, full):
        return entries.markup(), False
    entries = _Entries(room)
    for outcome in everyone:
        entries.put(outcome, bare(outcome))
    entries.fill(everyone[:_ALWAYS_IN_FULL], full)
    if entries.fill(everyone[_ALWAYS_IN_FULL:], brief):
        entries.fill(everyone[_ALWAYS_IN_FULL:], full)
    return entries.markup(), True


class _Entries:
    def __init__(self, room: int) -> None:
        self.room = room
        self.encoded: dict[str, bytes] = {}

    def put(self, outcome: CaseView, html: str) -> None:
        entry = printable(html).encode()
        self.room -= len(entry) - len(self.encoded.get(outcome.anchor, b""))
        self.encoded[outcome.anchor] = entry

    def fill(self, outcomes: Sequence[CaseView], render: Callable[..., str]) -> bool:
        """Whether there was room for them all. The one that does not fit keeps its earlier entry."""
        for outcome in outcomes:
            earlier = self.encoded.get(outcome.anchor, b"")
            self.put(outcome, render(outcome))
            if self.room < 0:
                self.put(outcome, earlier.decode())
                return False
        return True

    def markup(self) -> dict[str, Markup]:
        return {anchor: Markup(entry.decode()) for anchor, entry in self.encoded.items()}
