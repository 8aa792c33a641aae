"""`audit`: the rules of traingate.audit, applied to what the probe recorded."""

from pydantic import Field, field_validator

from traingate.audit.context import Audit
from traingate.audit.findings import CHOICES, Finding
from traingate.audit.folders import MAIN, probe_folder
from traingate.audit.journal import read_run
from traingate.audit.starts import no_starts, stored_starts
from traingate.audit.verdicts import RuleResult, apply_rules, errors_of, scope_of, shortfall
from traingate.checks.check import Traits
from traingate.checks.evidence import Evidence
from traingate.checks.keys import OnStage
from traingate.checks.outcome import CannotJudge, Outcome, missing
from traingate.checks.probed import failure
from traingate.config.fields import Texts, is_template
from traingate.errors import UserError, did_you_mean
from traingate.records.starts import probe_options


class AuditRules(OnStage):
    """A PyTorch trainer's updates are sound. It needs `run.probe`, and gives one result for each rule."""

    kind = "audit"
    traits = Traits(several=True)
    allow: Texts = Field([])
    """Deliberate choices that are no finding, such as `summed`. `CHOICE:GLOB` allows one for some tensors."""

    @field_validator("allow")
    @classmethod
    def _known_choices(cls, entries: list[str]) -> list[str]:
        for name in (entry.partition(":")[0] for entry in entries if not is_template(entry)):
            if name not in CHOICES:
                hint = did_you_mean(name, CHOICES) or f"; there are: {', '.join(CHOICES)}"
                raise ValueError(f"{name!r} is no choice that can be allowed{hint}")
        return entries

    def judge(self, case: Evidence) -> list[Outcome]:
        audit = self._audit(case, partial=False)
        if reason := shortfall(audit.main):
            return [*(one for one in self._outcomes(audit) if one.verdict == "fail"), missing(reason)]
        return self._outcomes(audit)

    def explain(self, case: Evidence) -> list[Outcome]:
        try:
            return [one for one in self._outcomes(self._audit(case, partial=True)) if one.verdict == "fail"]
        except UserError:  # The crash says more than that the probe saw nothing.
            return []

    def _audit(self, case: Evidence, partial: bool) -> Audit:
        has_starts = "role" in (probe_options(case.stage(None)) or {}) and self.stage in (None, MAIN)
        stage = case.stage(MAIN if has_starts else self.stage)
        if not (options := probe_options(stage)):
            raise CannotJudge("the check audit needs the probe: add `probe: {reference: true}` to `run`")
        main = read_run(probe_folder(case.folder(), stage["name"]), partial=partial)
        if len(main.ranks) < (planned := case.workers(stage["name"])):
            raise CannotJudge(f"the trainer ran on {len(main.ranks)} of the planned {planned} ranks")
        starter = stored_starts(case.folder()) if has_starts else no_starts
        stored = [folder.name for folder in probe_folder(case.folder(), "").iterdir()]
        return Audit(main, starter, self.allow, options, stored)

    def _outcomes(self, audit: Audit) -> list[Outcome]:
        results = apply_rules(audit)
        failed = any(result.ruling.findings for result in results)
        outcomes = [outcome for result in results if (outcome := self._outcome(audit, result, failed))]
        outcomes.sort(key=lambda outcome: ("fail", "error", "pass", "skip").index(outcome.verdict))
        scope, errors = scope_of(audit, results), errors_of(audit, results)
        outcomes[0].not_covered = scope["left_out"]
        outcomes[0].details |= {"scope": scope} | ({"errors": errors} if errors else {})
        return outcomes

    def _outcome(self, audit: Audit, result: RuleResult, failed: bool) -> Outcome | None:
        """Beside a failure, what was not judged is only a part of the scope."""
        ruling, name, details = result.ruling, f"{self.name} {result.rule}", {"title": result.title}
        if ruling.findings:
            first, *later = ruling.findings
            outcome = failure(first, audit.main)
            outcome.name = name
            outcome.details |= details | {
                "advice": _advice(first),
                "effects": [f"update {one.update}, {one.phase}: {one.message}" for one in later],
                "effect_of": result.effect_of and f"{self.name} {result.effect_of}",
            }
            return outcome
        if (gap := ruling.unjudged) and "partial" not in result.declared and not failed:
            advice = f"{gap.advice} To accept an audit without this, add {_flag('partial')}.".strip()
            outcome = missing(f"{gap.reason}. {gap.advice}".strip())
            outcome.name, outcome.details = name, details | {"advice": advice}
            return outcome
        if not ruling.compared or (gap and failed):
            return None
        return Outcome("pass", result.words, warnings=ruling.warnings, name=name, details=details)


def _advice(found: Finding) -> str:
    return f"{found.advice} If it is meant, add {_flag(found.choice)}." if found.choice else found.advice


def _flag(choice: str) -> str:
    return f"--allow {choice} (in a suite, `allow: [{choice}]`)"
