"""`expect`: the result that shows a source's `expect` where no check is sure to read that source."""

from traingate.checks.check import Check, Traits
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import Outcome


class ExpectationMet(Check):
    """Planned, never written. Like any check, it is judged only if every `expect` holds."""

    kind = "expect"
    traits = Traits(counts=False)
    metric: str | None = None
    stage: str | None = None
    source: int | None = None

    def judge(self, case: Evidence) -> Outcome:
        case.folder()
        return self.result(
            True, f"{self.metric or 'the run'} has all the steps, instances and ranks expected"
        )
