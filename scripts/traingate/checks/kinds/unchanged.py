"""`unchanged`: training does what it did in the last accepted build, by the probe's fingerprints."""

from dataclasses import replace

from traingate.checks.check import Traits
from traingate.checks.evidence import Evidence
from traingate.checks.keys import WithTwin
from traingate.checks.outcome import Outcome
from traingate.checks.tolerance import too_wide
from traingate.config.fields import Templated, Tolerance

MOST_UPDATES = 100  # that are kept for later builds


class Unchanged(WithTwin):
    """Each update matches that of the last accepted build, or else of the first. It needs the probe."""

    kind = "unchanged"
    traits = Traits(yardstick="baseline")
    rel_tol: Templated[Tolerance] = 0.0
    """The allowed error of each gradient, as a share of its size. By default, what rounding explains."""

    def why_it_cannot_fail(self) -> str:
        return too_wide(self.rel_tol)

    def judge(self, case: Evidence) -> Outcome:
        from traingate.audit.trace import from_stored, to_stored, trace_of
        from traingate.checks.probed import compare_traces, judging, noise_of, run_of

        run = run_of(case, self.stage)
        trace = trace_of(replace(run, steps=[step for step in run.steps if step.update <= MOST_UPDATES]))
        noise = noise_of(case, self.twin, trace)
        # Against itself it fails only for NaN or a missing seed, and such a run must be no baseline.
        if (outcome := compare_traces(run, trace, trace, "itself", self.rel_tol, noise)).verdict != "pass":
            return outcome
        if found := case.context.baseline(self.name or self.kind, case.params):
            with judging():
                build, earlier = found[0], from_stored(found[1], found[0])
            outcome = compare_traces(run, trace, earlier, f"the build {build}", self.rel_tol, noise)
            # Another length is a change like any other, and only a failure can be accepted.
            outcome = replace(outcome, verdict="fail", flaws=frozenset()) if outcome.flaws else outcome
        else:
            outcome = Outcome(
                "skip", "there is no earlier build to compare with, so this one is the baseline"
            )
        if run.updates > MOST_UPDATES:
            outcome.not_covered.append(f"changes after update {MOST_UPDATES}: the archive keeps no more")
        outcome.details["baseline"] = to_stored(trace)
        return outcome
