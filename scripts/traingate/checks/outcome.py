"""What a check finds."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from traingate.records.summary import Verdict

# A known failure can cover `nan` and `missing` where its entry says so, and never the other two.
FlawKind = Literal["unfinished", "unsound", "missing", "nan"]


@dataclass
class Outcome:
    verdict: Verdict
    message: str
    first_step: int | None = None
    value: float | None = None
    used: float | None = None
    warnings: list[str] = field(default_factory=list)
    flaws: frozenset[FlawKind] = frozenset()  # of the evidence, as far as they show in the verdict
    name: str = ""  # of its own result, where a check gives several
    not_covered: list[str] = field(default_factory=list)  # lines for the suite's list
    details: dict[str, Any] = field(default_factory=dict)  # further keys of the CheckResult


class CannotJudge(Exception):
    """What a check needs is unsound. The verdict is then an error."""

    def outcome(self) -> Outcome:
        return Outcome("error", str(self), flaws=frozenset(["unsound"]))


class Missing(CannotJudge):
    """The run did not give what a check needs."""

    def outcome(self) -> Outcome:
        return missing(str(self))


def missing(message: str, step: int | None = None) -> Outcome:
    return Outcome("error", message, step, flaws=frozenset(["missing"]))


def lacking(failure: Outcome) -> Outcome:
    """A failure for want of data, which a known failure covers only where it says so."""
    failure.flaws |= {"missing"}
    return failure


def combine(outcomes: list[Outcome]) -> Outcome:
    """The worst of several comparisons speaks for them all."""
    if not outcomes:
        raise CannotJudge("nothing was compared")
    bad = [outcome for outcome in outcomes if outcome.verdict != "pass"]
    worst = max(bad or outcomes, key=lambda outcome: (outcome.verdict == "fail", _badness(outcome)))
    worst.first_step = min((o.first_step for o in bad if o.first_step is not None), default=None)
    worst.warnings = list(dict.fromkeys(warning for outcome in outcomes for warning in outcome.warnings))
    worst.not_covered = list(dict.fromkeys(line for outcome in outcomes for line in outcome.not_covered))
    worst.flaws = frozenset(flaw for outcome in outcomes for flaw in outcome.flaws)
    if len(bad) > 1:
        worst.message += f" ({len(bad)} of {len(outcomes)} comparisons did not pass)"
    return worst


def _badness(outcome: Outcome) -> tuple[float, float]:
    earliness = -math.inf if outcome.first_step is None else -outcome.first_step
    return earliness, outcome.used or 0


def number(value: float, *others: float) -> str:
    """Six digits, or as many more as tell it apart from the values that it is set beside.

    >>> number(97.0), number(0.2500001, 0.25), number(1 / 3), number(1234567.0)
    ('97', '0.2500001', '0.333333', '1234567')
    """
    for digits in range(6, 17):
        text = f"{value:.{digits}g}"
        if "e+" not in text and all(other == value or f"{other:.{digits}g}" != text for other in others):
            return text
    return repr(float(value))


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
