"""`kind: history`: this build's value against those of earlier builds."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from traingate.records.summary import Shift, Verdict
from traingate.stats.changes import find_changes
from traingate.stats.noise import ROUNDING, Floats, autocorrelation, variance_of_mean

# The chance that noise alone gives such a change in one build. A year of weekly looks multiplies them.
STRONG = 2e-4
CONFIRMED = 6e-5  # smaller, because every earlier build is a possible start
SUSPECT = 5e-3
FEWEST = 3
RECOVERY = 2.5  # standard deviations
OUTLIER = 5.0
HEAVY_TAILS = 4  # degrees of freedom of the noise that a lone build is allowed, where no tolerance is given


class Judgement(NamedTuple):
    verdict: Verdict
    message: str
    warnings: list[str]
    shift: Shift | None = None  # the one that it fails or warns for


class _Level(NamedTuple):
    mean: float
    sigma: float
    builds: int
    rho: float


class _Finding(NamedTuple):
    chance: float
    before: float
    after: float


def judge_history(
    past: list[float], now: list[float], *, better: str, rel_tol: float, abs_tol: float, min_builds: int
) -> Judgement:
    """`past` is oldest first; `now` holds each repeat."""
    if not now or not all(map(math.isfinite, now)):
        return Judgement("error", "this build has no finite value to compare with the earlier ones", [])
    past = [value for value in past if math.isfinite(value)]
    if len(past) < (needed := max(min_builds, FEWEST)):
        return Judgement(
            "skip", f"too little history: {len(past)} of the {needed} earlier builds that it needs", []
        )
    scale = max(map(abs, [*past, *now])) or 1.0
    judge = _Judge(np.array(past) / scale, np.array(now) / scale, better, rel_tol, abs_tol / scale, needed)

    def told(finding: _Finding) -> tuple[str, Shift]:
        builds = _builds_at_new_level(judge.series, finding)
        level = float(np.median(judge.series[-builds:]))
        shift = Shift(before=finding.before * scale, after=level * scale, builds=builds)
        share = f" ({(level - finding.before) / abs(finding.before):+.2%})" if shift["before"] else ""
        span = f"for the last {builds} builds" if builds > 1 else "in this build"
        before, after = shift["before"], shift["after"]
        digits = 4 if abs(before) / 100 < abs(after - before) and max(abs(before), abs(after)) < 1e4 else 7
        return f"went from {before:.{digits}g} to {after:.{digits}g}{share} {span}", shift

    lasting, sudden = judge.lasting(), judge.sudden()
    strong = sudden if rel_tol or abs_tol else judge.sudden(heavy_tails=True)
    for finding, limit, remark in (
        (lasting, CONFIRMED, ", a lasting change"),
        (strong, STRONG, ", far beyond the noise of earlier builds"),
        (sudden if judge.repeats_confirm() else None, 1, f", and all {len(now)} repeats confirm it"),
    ):
        if finding and finding.chance < limit:
            words, shift = told(finding)
            return Judgement("fail", words + remark, [], shift)
    usual = judge.usual
    message = (
        f"{judge.value * scale:.7g}, against {usual.mean * scale:.7g} ± {usual.sigma * scale:.2g} "
        f"in {usual.builds} earlier builds"
    )
    for finding, limit in ((sudden, SUSPECT), (lasting, SUSPECT / 5)):
        if finding and finding.chance < limit:
            words, shift = told(finding)
            return Judgement("pass", message, [f"suspect: {words}; more builds or repeats will tell"], shift)
    return Judgement("pass", message, [])


def _builds_at_new_level(series: Floats, finding: _Finding) -> int:
    """The latest builds that lie nearer the new level, past any lone one that does not."""
    builds = 1
    for age, value in enumerate(series[:0:-1].tolist(), start=1):
        if abs(value - finding.after) < abs(value - finding.before):
            builds = age
        elif age > builds + 1 or builds < FEWEST:
            break
    return builds


class _Judge:
    def __init__(self, past: Floats, now: Floats, better: str, rel_tol: float, abs_tol: float, needed: int):
        self.now, self.better, self.rel_tol, self.abs_tol = now, better, rel_tol, abs_tol
        self.value = float(now.mean())
        self.series = np.append(past, self.value)
        shifts = find_changes(np.vstack([self.series, np.append(past, np.nan)]))
        self.cuts = [shift.cut for shift in shifts[0]]
        edges = [0, *(shift.cut for shift in shifts[1] if not shift.suspect), len(past)]
        self.needed = needed
        # A level of a few builds is no standard yet, unless there is no other. Nor is one that was worse.
        settled = [(a, b) for a, b in pairwise(edges) if b - a >= needed] or list(pairwise(edges))
        first = float(np.median(past[slice(*settled[0])]))
        start, end = min(
            settled, key=lambda span: self._worsening(first, float(np.median(past[slice(*span)])))
        )
        self.usual = _level(past[start:end])
        self.usual_until_last = _level(past[start : min(end, len(past) - 1)])

    def sudden(self, heavy_tails: bool = False) -> _Finding | None:
        """This build, or the last two, against the usual level. One bad repeat among good is not enough.

        With `heavy_tails`, a lone build must be very far out, and of two the milder one counts.
        """
        value = min(self.value, float(np.median(self.now)), key=lambda v: self._worsening(self.usual.mean, v))
        findings = []
        for usual, values in ((self.usual, [value]), (self.usual_until_last, [value, self.series[-2]])):
            mean = float(np.mean(values))
            shared = (
                min(self._worsening(usual.mean, v) for v in values) > self._worsening(usual.mean, mean) / 2
            )
            if shared and self._matters(usual.mean, mean) and self._matters(usual.mean, value):
                share = variance_of_mean(len(values), usual.rho) + variance_of_mean(usual.builds, usual.rho)
                tested, freedom = mean, usual.builds - 1
                if heavy_tails:
                    tested = min(values, key=partial(self._worsening, usual.mean))
                    freedom = freedom if len(values) > 1 else min(freedom, HEAVY_TAILS)
                chance = self._chance(usual.mean, tested, usual.sigma * math.sqrt(share), freedom)
                findings.append(_Finding(chance, usual.mean, mean))
        return min(findings, default=None)

    def repeats_confirm(self) -> bool:
        """Repeats average away the noise within a build, though not that between builds."""
        usual, count = self.usual, len(self.now)
        if count < 2:
            return False
        mildest = min(self.now.tolist(), key=lambda value: (value - usual.mean) * (self.value - usual.mean))
        whole = usual.sigma**2
        variance = max(whole - float(self.now.var(ddof=1)) * (1 - 1 / count), whole / count)
        error = math.sqrt(variance + whole * variance_of_mean(usual.builds, usual.rho))
        return (
            (mildest - usual.mean) * (self.value - usual.mean) > 0
            and self._chance(usual.mean, mildest, usual.sigma, usual.builds - 1) < SUSPECT
            and self._chance(usual.mean, self.value, error, usual.builds - 1) < STRONG
        )

    def lasting(self) -> _Finding | None:
        """The present level against each earlier one, so that a regression never becomes the standard."""
        if not self.cuts:
            return None
        *earlier, present = [_level(self.series[a:b]) for a, b in pairwise([0, *self.cuts, len(self.series)])]
        settled = [level for level in earlier if level.builds >= self.needed] or earlier[:1]
        findings = []
        for old in settled[:1] if self.better == "neither" else settled:
            freedom = old.builds + present.builds - 2
            squares = old.sigma**2 * (old.builds - 1) + present.sigma**2 * (present.builds - 1)
            sigma = math.sqrt(squares / freedom)
            recovered = abs(self.value - present.mean) > RECOVERY * old.sigma and (
                self._worsening(old.mean, self.value) < self._worsening(old.mean, present.mean) / 2
            )
            if self._matters(old.mean, present.mean) and not recovered:
                share = variance_of_mean(old.builds, old.rho) + variance_of_mean(present.builds, old.rho)
                error = sigma * math.sqrt(share)
                chance = self._chance(old.mean, present.mean, error, freedom)
                findings.append(_Finding(chance, old.mean, present.mean))
        return min(findings, default=None)

    def _worsening(self, before: float, after: float) -> float:
        return {"lower": after - before, "higher": before - after}.get(self.better, abs(after - before))

    def _matters(self, before: float, after: float) -> bool:
        return self._worsening(before, after) > max(self.abs_tol, self.rel_tol * abs(before)) + ROUNDING

    def _chance(self, before: float, after: float, error: float, freedom: int) -> float:
        from scipy.special import stdtr

        tail = float(stdtr(max(freedom, 1), -self._worsening(before, after) / max(error, ROUNDING / 1000)))
        return 2 * tail if self.better == "neither" else tail


def _level(values: Floats) -> _Level:
    """Wild values are left out: one bad build must not widen the noise and so hide the next."""
    distances = np.abs(values - np.median(values))
    spread = float(np.sort(distances)[int(0.8 * (len(values) - 1) + 0.5)]) / 1.28
    # Among equal values, rare flickers are the noise itself and stay; a lone one may be a fault.
    flickers = np.count_nonzero(np.diff(distances > ROUNDING, prepend=False, append=False)) // 2
    if spread > ROUNDING or flickers == 1:
        values = values[distances <= OUTLIER * spread + ROUNDING]
    sigma = float(values.std(ddof=1)) if len(values) > 1 else 0.0
    return _Level(float(values.mean()), sigma, len(values), autocorrelation(values - values.mean()))
