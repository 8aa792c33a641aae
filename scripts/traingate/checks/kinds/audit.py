"""`audit`: the rules of traingate.audit, applied to what the probe recorded."""

import shutil
from pathlib import Path

from pydantic import Field, field_validator

from traingate.audit.findings import CHOICES, Finding, name_of
from traingate.audit.folders import MAIN, REFERENCE, probe_folder, replay_folder
from traingate.audit.reading import read_run, why_it_ended
from traingate.audit.stages import add_later_stages
from traingate.audit.subject import Subject
from traingate.audit.verdicts import Ruling, apply_rules, grid_of
from traingate.checks.check import Traits
from traingate.checks.evidence import Evidence
from traingate.checks.keys import OnStage
from traingate.checks.outcome import CannotJudge, Outcome, missing
from traingate.config.fields import Texts, is_template
from traingate.errors import UserError, did_you_mean

_MOST_TENSORS = 50


class Audit(OnStage):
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
        subject = self._subject(case, partial=False)
        outcomes = self._outcomes(subject)
        if shortfall := _shortfall(subject):
            outcomes = [outcome for outcome in outcomes if outcome.verdict != "pass"]
            outcomes.append(missing(shortfall))
        if all(outcome.verdict == "pass" for outcome in outcomes):
            shutil.rmtree(replay_folder(case.folder()), ignore_errors=True)
        return outcomes

    def explain(self, case: Evidence) -> list[Outcome]:
        try:
            return self._outcomes(self._subject(case, partial=True))
        except UserError:  # The crash says more than that the probe saw nothing.
            return []

    def _subject(self, case: Evidence, partial: bool) -> Subject:
        has_reference = '"role"' in _options(case, None) and self.stage in (None, MAIN)
        stage = case.stage(MAIN if has_reference else self.stage)["name"]
        if not _options(case, stage):
            raise CannotJudge("the check audit needs the probe: add `probe: {reference: true}` to `run`")
        folder: Path = case.folder()
        subject = Subject(read_run(probe_folder(folder, stage), partial=partial), allowed=self.allow)
        if subject.ranks < case.workers(stage):
            raise CannotJudge(
                f"the trainer ran on {subject.ranks} of the planned {case.workers(stage)} ranks"
            )
        if has_reference and subject.main.steps and probe_folder(folder, REFERENCE).exists():
            add_later_stages(subject, folder)
        elif has_reference:
            subject.no_reference = "the case ended before that run"
        return subject

    def _outcomes(self, subject: Subject) -> list[Outcome]:
        outcomes = [self._outcome(subject, ruling) for ruling in apply_rules(subject)]
        notes = [f"{subject.resumed}; put {{stage}} in the path of its output"] if subject.resumed else []
        outcomes[0].not_covered = list(dict.fromkeys(notes + subject.not_covered))
        outcomes[0].warnings = subject.warnings
        outcomes[0].details["grid"] = grid_of(subject)
        return outcomes

    def _outcome(self, subject: Subject, ruling: Ruling) -> Outcome:
        name = f"{self.name} {ruling.rule}"
        if not ruling.findings:
            declared = (
                f", apart from what is declared: {', '.join(ruling.declared)}" if ruling.declared else ""
            )
            return Outcome("pass", ruling.passed + declared, name=name)
        first, *later = ruling.findings
        if subject.resumed and ruling.rule in ("reference", "optimizer"):
            return Outcome(
                "error", f"{subject.resumed}, and differs; put {{stage}} in the path of its output", name=name
            )
        details = {
            "phase": first.phase,
            "tensors": [name_of(key) for key in first.tensors[:_MOST_TENSORS]],
            "advice": _advice(first),
            "effects": [f"update {one.update}, {one.phase}: {one.message}" for one in later],
            "effect_of": ruling.effect_of and f"{self.name} {ruling.effect_of}",
        }
        return Outcome("fail", first.message, first.update, name=name, details=details)


def _options(case: Evidence, stage: str | None) -> str:
    return case.stage(stage)["env"].get("TRAINGATE_PROBE") or ""


def _advice(found: Finding) -> str:
    if not found.choice:
        return found.advice
    return (
        f"{found.advice} If it is meant, add --allow {found.choice} (in a suite, `allow: [{found.choice}]`)."
    )


def _shortfall(subject: Subject) -> str:
    run = subject.main
    if run.wanted and run.updates < run.wanted:
        fewer = f"; ask for no more than it makes, with --steps {run.updates}"
        return f"the probe saw {run.updates} of {run.wanted} updates: {why_it_ended(run.ranks)}{fewer}"
    if len({len(rank.steps) for rank in run.ranks}) > 1:
        return "the ranks made different numbers of steps: " + ", ".join(
            str(len(r.steps)) for r in run.ranks[:16]
        )
    if all(step.skipped for step in run.steps):
        return f"the GradScaler skipped all {run.updates} updates; ask for more with --steps"
    if not subject.keys & {key for step in run.steps for key in step.whole("weights")}:
        return "the probe saw no trainable tensor that it can judge"
    return ""
