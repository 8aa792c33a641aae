"""`resume`: a resumed run goes on where it stopped, and matches one that never stopped."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from traingate.checks import weights
from traingate.checks.check import Traits
from traingate.checks.compare import Comparison
from traingate.checks.evidence import Evidence
from traingate.checks.keys import Measuring, MetricFileOrProbe, Pair, PrintedDigits, Tolerances
from traingate.checks.outcome import CannotJudge, Missing, Outcome, combine, lacking
from traingate.checks.steps import Steps, distinct
from traingate.checks.tolerance import Tolerance
from traingate.checks.track import Track
from traingate.config.fields import Text
from traingate.errors import UserError
from traingate.records.series import NO_STEP
from traingate.records.summary import State

_LOGGED = 1e-4  # the tolerance for `logs`, relative and absolute
_Sides = list[dict[tuple[str | None, int | None], Track]]  # for each stage, by instance and rank


class Resume(Measuring, Tolerances, PrintedDigits, MetricFileOrProbe):
    """A resumed run goes on where it stopped, and matches one that never stopped."""

    kind = "resume"
    traits = Traits(calibrated=True, topic="resume")
    before: Text | None = None
    """The stage that stops and saves."""
    after: Text | Annotated[list[Text], Field(min_length=1)]
    """The stage that resumes. With `probe` also several, each going on from the end of the one before."""
    straight: Text | None = None
    """The stage that trains without a stop."""
    not_restored: list[State] = []
    """With `probe`: what the trainer is known not to restore. It is listed as not covered."""
    logs: list[Text] = []
    """With `probe`: metrics that must also match the straight run's, at the steps that both log."""

    @model_validator(mode="after")
    def _stages_make_sense(self) -> Self:
        if len(set(self._stages)) < len(self._stages):
            raise ValueError("`before`, `after` and `straight` should be different stages")
        if self.probe and not (self.before and self.straight):
            raise ValueError("a resume check with `probe` needs `before` and `straight`")
        if not self.probe and isinstance(self.after, list):
            raise ValueError("several stages in `after` need `probe: true`")
        if self.logs and not self.probe:
            raise ValueError("`logs` needs `probe: true`; without it, give `metric`")
        if self.metric and not self.before:
            raise ValueError("a resume check on a metric needs `before`")
        if self.file and ("{stage}" not in self.file or len(self._stages) != 2):
            raise ValueError(
                "a resume check on files needs {stage} in `file`, and one of `before`, `straight`"
            )
        return self

    @property
    def _stages(self) -> list[str]:
        return [stage for stage in self.stages_named().values() if stage]

    def stages_named(self) -> dict[str, str | None]:
        after = {"after" + f"[{index}]" * bool(index): stage for index, stage in enumerate(self._resumed)}
        return {"before": self.before, **after, "straight": self.straight}

    @property
    def _resumed(self) -> list[str]:
        return self.after if isinstance(self.after, list) else [self.after]

    def partial_stages(self) -> list[str]:
        return [stage for stage in (self.before, *self._resumed) if stage]

    def judge(self, case: Evidence) -> list[Outcome]:
        if self.probe:
            return [self._by_the_probe(case)]
        if self.file:
            other = self.straight or self.before
            sides = (case, self._resumed[0]), (case, other)
            return [weights.compare_sets(self.file, self._tolerance, *sides, f"the stage {other}")]
        return [self._judge(*tracks) for tracks in self._tracks(case)]

    def _by_the_probe(self, case: Evidence) -> Outcome:
        from traingate.audit.resumes import Chain
        from traingate.checks.probed import run_of

        chain = Chain(run_of(case, self.straight), self.not_restored, self.rel_tol)
        resumed = [run_of(case, stage, whole=False) for stage in self._resumed]
        try:
            failure = chain.judge(run_of(case, self.before), resumed)
        except UserError as error:
            raise Missing(str(error)) from None
        if failure:
            accepted = f" If that is accepted, declare `not_restored: [{', '.join(failure.declarable)}]`."
            advice = failure.advice + accepted * bool(failure.declarable)
            details: dict[str, Any] = {"phase": "resume", "tensors": failure.tensors[:20], "advice": advice}
            return Outcome("fail", failure.message, failure.update, details=details)
        if not chain.on_path:
            chain.gaps += [f"{metric} after a resume: it differs anyway" for metric in self.logs]
        logged = [outcome for metric in self.logs * chain.on_path for outcome in self._logged(case, metric)]
        if wrong := [outcome for outcome in logged if outcome.verdict != "pass"]:
            return combine(wrong)
        return Outcome("pass", chain.passed, not_covered=chain.gaps)

    def _logged(self, case: Evidence, metric: str) -> Iterator[Outcome]:
        """A stage may end before it logs anything, but one of them must."""
        straight, found = case.means(metric, self.straight), False
        for stage in self._resumed:
            with suppress(Missing):
                tracks = case.means(metric, stage)
                comparison = Comparison(metric, Tolerance(_LOGGED, _LOGGED), stage, self.straight or "")
                comparison.to_printed_digits = True
                for own, other in comparison.paired(tracks, straight):
                    if (shared := np.isin(other.steps, own.steps) & (other.steps != NO_STEP)).any():
                        found = True
                        yield comparison.of(own.part(np.isin(own.steps, other.steps)), other.part(shared))
        if not found:
            raise Missing(f"no resumed stage logs {metric} at a step at which {self.straight} does")

    def pairs(self, case: Evidence) -> Iterator[Pair]:
        for _, after, straight in self._tracks(case):
            shared = after.part(np.isin(after.steps, straight.steps))
            yield after.who, shared, straight.part(np.isin(straight.steps, after.steps))

    @property
    def _tolerance(self) -> Tolerance:
        return Tolerance(self.abs_tol, self.rel_tol)

    def _tracks(self, case: Evidence) -> list[list[Track]]:
        """Rank by rank where the stages have the same ranks, since a mean could hide one; else means."""
        metric, stages, listed = self.metric or "", self._stages, ", ".join(self._stages)
        means: _Sides = [{(t.instance, None): t for t in case.means(metric, stage)} for stage in stages]
        sides = [{(t.instance, t.rank): t for t in case.series(metric, stage)} for stage in stages]
        if any(side.keys() != sides[0].keys() for side in sides):
            if len({case.workers(stage) for stage in stages}) == 1 and len(set(map(len, sides))) > 1:
                raise Missing(
                    f"a rank that gives {metric} in one of the stages {listed} is silent in another"
                )
            sides = means
        if any(side.keys() != sides[0].keys() for side in sides):
            raise Missing(f"the stages {listed} give {metric} for different instances")
        if any(NO_STEP in track.steps for side in sides for track in side.values()):
            raise CannotJudge(f"{metric} has no step numbers, which a resume check needs")
        return [[side[who] for side in sides] for who in sides[0]]

    def _judge(self, before: Track, after: Track, straight: Track | None = None) -> Outcome:
        stopped, begins = int(before.steps[-1]), int(after.steps[0])
        # Many trainers log the first step of each process, whatever their cadence.
        may_be_extra = begins == stopped + 1 and len(after.steps) > 1
        if straight:
            follows, is_on_the_beat = _next_logged(stopped, distinct(straight.steps))
            if may_be_extra and is_on_the_beat and begins < follows:
                after = after.part(slice(1, None))
                begins = int(after.steps[0])
        else:
            follows = (
                begins if may_be_extra else _following(stopped, *map(distinct, (before.steps, after.steps)))
            )
        if begins != follows:
            message = f"{self.after} begins at step {begins}, but {self.before} ended at step {stopped}"
            message += f", so it should begin at {follows}"
            outcome = self.result(False, message, step=min(begins, follows))
            return lacking(outcome) if begins > follows else outcome
        if (lowest := int(after.steps.min())) < begins:
            return self.result(
                False, f"{self.after} goes back to step {lowest} after step {begins}", step=lowest
            )
        if straight is None:
            return self.result(True, f"{self.after} goes on from step {stopped} at step {begins}")
        comparison = Comparison(self.metric or "", self._tolerance, self._resumed[0], self.straight or "")
        comparison.to_printed_digits = self.to_printed_digits
        return comparison.of(after, straight.part(straight.steps > stopped))


def _next_logged(stopped: int, steps: Steps) -> tuple[int, bool]:
    """The straight run's next step, and whether it comes as soon as its cadence would have it."""
    if (at := int(np.searchsorted(steps, stopped, side="right"))) == len(steps):
        raise Missing(f"the straight run has no step after {stopped}: nothing to compare")
    other_gaps = np.concatenate([np.diff(steps[:at]), np.diff(steps[at:])])
    return int(steps[at]), bool(steps[at] - stopped <= other_gaps.max(initial=1))


def _following(stopped: int, earlier: Steps, later: Steps) -> int:
    """Trainers may log only every few steps. The first and the last of a run are often off the beat."""
    beat = int(later[1] - later[0]) if len(later) > 1 else 0
    if beat and not (earlier[1:-1] % beat).any() and later[0] == (stopped // beat + 1) * beat:
        return int(later[0])
    return stopped + (int(earlier[-1] - earlier[-2]) if len(earlier) > 1 else beat or 1)
