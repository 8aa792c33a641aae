"""`output`: a case prints some lines, and does not print others."""

from collections.abc import Iterator
from itertools import product
from typing import Self

import regex
from pydantic import Field, model_validator

from traingate.checks.evidence import Evidence
from traingate.checks.keys import OnStage
from traingate.checks.outcome import CannotJudge, Missing, Outcome
from traingate.config.fields import Patterns

SECONDS_FOR_A_LINE = 2


class OutputCheck(OnStage):
    """A case prints some lines, and does not print others."""

    kind = "output"
    contains: Patterns = Field([])
    """Regular expressions. Each must be found in a line of some rank."""
    lacks: Patterns = Field([])
    """Regular expressions. None may be found in any line of any rank, and without `stage` of any stage."""

    @model_validator(mode="after")
    def _has_a_pattern(self) -> Self:
        if not self.contains and not self.lacks:
            raise ValueError("output needs `contains` or `lacks`, or it could never fail")
        return self

    def judge(self, case: Evidence) -> Iterator[Outcome]:
        own, silences = case.stage(self.stage)["name"], []
        stages = [stage["name"] for stage in case.job["stages"]] if self.lacks and not self.stage else [own]
        found: dict[str, dict[str, str]] = {}
        for stage in stages:
            try:
                found[stage] = self._first_matches(case, stage)
            except Missing as silence:
                silences.append(silence)
        if not found or (self.contains and own not in found):
            raise silences[-1]
        for pattern, matches in product(self.lacks, found.values()):
            if pattern in matches:
                yield self.result(False, f"'{pattern}' should not be printed, but {matches[pattern]}")
        for pattern in self.contains:
            if pattern not in found[own]:
                yield self.result(False, f"'{pattern}' should be printed, and is in no line")
        said = {"prints": self.contains, "never prints": self.lacks}
        parts = [
            f"{verb} " + ", ".join(f"'{own}'" for own in listed) for verb, listed in said.items() if listed
        ]
        yield self.result(True, f"it {' and '.join(parts)}")

    def _first_matches(self, case: Evidence, stage: str) -> dict[str, str]:
        searches = [(pattern, regex.compile(pattern).search) for pattern in self.contains + self.lacks]
        found: dict[str, str] = {}
        for log, line in case.lines(stage):
            for pattern, search in searches:
                try:
                    if pattern not in found and search(line, timeout=SECONDS_FOR_A_LINE):
                        found[pattern] = f"{log} has: {line.strip():.200}"
                except TimeoutError:
                    raise CannotJudge(f"{log}: '{pattern}' takes too long; it backtracks") from None
        return found
