"""Comparing tracks: one number with another, or step by step."""

import math
from dataclasses import dataclass, replace

import numpy as np

from traingate.checks.outcome import Missing, Outcome, combine, finite, missing, number
from traingate.checks.steps import align, first_unmatched
from traingate.checks.tolerance import Floats, Tolerance
from traingate.checks.track import Track, reduce, reduction_label
from traingate.records.arrays import rounding
from traingate.records.series import NO_STEP
from traingate.records.summary import Curve

CURVE_POINTS = 200


@dataclass
class Comparison:
    metric: str
    tolerance: Tolerance
    own: str  # what to call each side in messages
    other: str
    same_steps: bool = False  # also where each side is reduced to one number
    to_printed_digits: bool = False

    def by_instance(self, tracks: list[Track], references: list[Track], how: str) -> Outcome:
        return combine([self.of(*pair, how) for pair in self.paired(tracks, references)])

    def paired(self, tracks: list[Track], references: list[Track]) -> list[tuple[Track, Track]]:
        ours, theirs = ({track.instance: track for track in side} for side in (tracks, references))
        if ours.keys() != theirs.keys():
            odd = min(str(instance) for instance in ours.keys() ^ theirs.keys())
            raise Missing(
                f"the instances of {self.metric} differ: {len(ours)} for {self.own}, {len(theirs)} for "
                f"{self.other}; only one of them has the instance {odd}"
            )
        return [(ours[instance], theirs[instance]) for instance in ours]

    def of(self, track: Track, reference: Track, how: str = "each") -> Outcome:
        if how != "each":
            if self.same_steps and (gap := self._matched(track, reference)[2]):
                return gap
            return self._values(reduce(track, how), reduce(reference, how), how)
        track, reference, gap = self._matched(track, reference)
        if gap and not len(track.values):
            return gap
        outcome = self._values(track, reference, how)
        if gap and outcome.verdict == "fail":
            steps = [step for step in (outcome.first_step, gap.first_step) if step is not None]
            outcome.message += f"; {gap.message}"
            return replace(outcome, first_step=min(steps, default=None), flaws=outcome.flaws | gap.flaws)
        return replace(gap, details=outcome.details) if gap else outcome

    def _matched(self, track: Track, reference: Track) -> tuple[Track, Track, Outcome | None]:
        """The values that both have, and an error if there are others."""
        if np.array_equal(track.steps, reference.steps):
            return track, reference, None
        ours, theirs = align(track.steps, reference.steps)
        both, gap = (ours >= 0) & (theirs >= 0), None
        if (at := first_unmatched(ours, theirs)) is not None:
            has, index, lacks = (
                (track, ours[at], self.other) if ours[at] >= 0 else (reference, theirs[at], self.own)
            )
            where = f"{has.place(index)} for {lacks} ({np.count_nonzero(~both)} unmatched in all)"
            gap = missing(f"{track.subject(self.metric)} is missing {where}", has.step(index))
        return track.part(ours[both]), reference.part(theirs[both]), gap

    @np.errstate(all="ignore")
    def _values(self, track: Track, reference: Track, how: str) -> Outcome:
        values, wanted = track.values, reference.values
        self.tolerance.refuse_if_zero_passes(wanted)
        shares, allowed = self.tolerance.shares(values, wanted), self.tolerance.allowed(values, wanted)
        errors, warnings = np.abs(values - wanted), []
        if track.resolution or reference.resolution:
            units = np.maximum(*(rounding(t.values, t.resolution, t.digits) for t in (track, reference)))
            warnings = self._coarse(units, allowed, values)
            if self.to_printed_digits:
                allowed = np.maximum(allowed, units)
                shares = np.fmin(shares, errors / (units * 1.000001))  # a unit is not exact in binary
        bad = ~(shares <= 1)
        ties = np.flatnonzero(shares == shares.max())
        first, worst = int(bad.argmax()), int(ties[errors[ties].argmax()])

        def off(at: int) -> str:
            return _off(errors[at], allowed[at], shares[at])

        def against(at: int) -> str:
            own, other = number(values[at], wanted[at]), number(wanted[at], values[at])
            return f"{own} for {self.own}, {other} for {self.other}: {off(at)}"

        subject, count = reduction_label(how) + track.subject(self.metric), len(values)
        if count == 1 and (how != "each" or track.step(0) is None):
            message = f"{subject} is {against(0)}"
        elif bad[first]:
            message = f"{subject} first differs {track.place(first)}: {against(first)}"
            message += f"; {np.count_nonzero(bad)} of {count} steps fail"
            message += f", the worst {track.place(worst)}: {off(worst)}" if worst != first else ""
        else:
            message = f"{subject} matches {self.other} in all {count} steps"
            message += f"; the worst is {track.place(worst)}: {off(worst)}"
        failed_at = [track.step(at) for at in np.flatnonzero(bad & (track.steps != NO_STEP))[:1]]
        outcome = Outcome("fail" if bad[first] else "pass", message, next(iter(failed_at), None))
        outcome.value, outcome.used, outcome.warnings = float(values[worst]), float(shares[worst]), warnings
        if count > 1:
            outcome.details["curve"] = _curve(track, wanted, allowed, [first, worst])
        return outcome

    def _coarse(self, units: Floats, allowed: Floats, values: Floats) -> list[str]:
        # Ten digits are as good as exact, and an exact comparison of them needs no warning.
        coarse = (allowed < units * 0.999) & (units > 1e-10 * np.abs(values))
        if not coarse.any():
            return []
        rounded = f"{self.metric} is rounded to {units[coarse].max():g}"
        if self.to_printed_digits:
            return [f"compared only to the digits printed: {rounded}"]
        return [f"the tolerance is finer than the digits printed: {rounded}"]


def _off(error: float, allowed: float, share: float) -> str:
    if not math.isfinite(error):
        return "not a finite number"
    if error and not share:
        return f"better by {error:.3g}"
    digits = 3 if f"{error:.3g}" != f"{allowed:.3g}" else 12
    return f"off by {error:.{digits}g}, allowed {allowed:.{digits}g}"


def _curve(track: Track, wanted: Floats, allowed: Floats, marked: list[int]) -> Curve:
    count = len(wanted)
    kept = sorted({*range(0, count, math.ceil(count / CURVE_POINTS)), *marked})
    steps = zip(kept, track.steps[kept].tolist(), strict=True)
    return Curve(
        steps=[index + 1 if step == NO_STEP else step for index, step in steps],
        values=list(map(finite, track.values[kept].tolist())),
        reference=list(map(finite, wanted[kept].tolist())),
        allowed=list(map(finite, allowed[kept].tolist())),
    )
