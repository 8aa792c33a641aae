"""What a suite's checks compare, over the repeats of a build, and whether its errors are rounding."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from traingate.checks.check import planned_check
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge
from traingate.checks.track import Track
from traingate.records.plan import Plan, PlannedCheck, PlannedSuite
from traingate.records.summary import describe
from traingate.stats.noise import Floats
from traingate.stats.tolerances import FEWEST_REPEATS, whole_step
from traingate.workflow.suite_evidence import SuiteEvidence

FIRST_ERROR = 2**-6  # two units of bfloat16's last place, before any update has amplified them
LARGEST_ERROR = 0.1
FULL_PRECISION = 1e-5
JUMP = 300  # times all earlier errors
FEWEST_STEPS = 8  # from which errors of one sign are a bias


@dataclass
class Sample:
    """One comparison. Rows are repeats and columns are steps."""

    values: Floats
    references: Floats
    resolution: float
    paired: bool


class Samples:
    def __init__(self, plan: Plan, suite: PlannedSuite) -> None:
        self.evidence = SuiteEvidence(plan, suite).cases

    def of(self, checks: list[PlannedCheck]) -> list[Sample]:
        """`checks` share one name. Raises CannotJudge if the runs do not look healthy."""
        gathered: defaultdict[object, dict[object, tuple[Track, Track | None]]] = defaultdict(dict)
        for planned in checks:
            check = planned_check(planned["kind"], planned["name"], planned["options"])
            cases = [self.evidence[case_id] for case_id in planned["cases"]]
            for case in cases:
                if case.flaws:
                    raise CannotJudge(f"the case {describe(case.params)}: {case.flaws[0].message}")
            if len({case.params["repeat"] for case in cases}) > 1:  # The repeats are each other's references.
                for case in cases:
                    for _, track, _ in check.pairs(case, case):
                        gathered[_cell(case), track.instance][case.params["repeat"]] = track, None
            else:
                for who, track, reference in check.pairs(*cases):
                    gathered[_cell(cases[0]), who][cases[0].params["repeat"]] = track, reference
        return [_sample(list(repeats.values())) for repeats in gathered.values()]


def _cell(case: Evidence) -> str:
    return describe({axis: value for axis, value in case.params.items() if axis != "repeat"})


def _sample(repeats: list[tuple[Track, Track | None]]) -> Sample:
    if len(repeats) < FEWEST_REPEATS:
        raise CannotJudge(
            f"a case has {len(repeats)} repeats, and {FEWEST_REPEATS} are the fewest that show a spread"
        )
    tracks = [track for pair in repeats for track in pair if track]
    single = all(len(track.values) == 1 for track in tracks)
    if not single and not all(np.array_equal(track.steps, tracks[0].steps) for track in tracks):
        raise CannotJudge("the steps differ between the runs")

    def table(side: list[Track]) -> Floats:
        return np.stack([track.values for track in side])

    values = table([track for track, _ in repeats])
    paired = len(tracks) < 2 * len(repeats)
    references = np.broadcast_to(np.median(values, axis=0), values.shape) if paired else table(tracks[1::2])
    resolution = max(track.resolution for track in tracks) or (whole_step(values) if single else 0)
    return Sample(values, references, resolution, paired)


def fails_steadily(sample: Sample, allowed: Floats, better: str) -> bool:
    """A deterministic trainer repeats its rounding errors as exactly as its faults."""
    errors = sample.values - sample.references
    worse = {"lower": errors, "higher": -errors}.get(better, errors * np.sign(errors[0]))
    steady = worse.mean(axis=0) > 3 * worse.std(axis=0)
    return bool(allowed.any() and ((worse > allowed).all(axis=0) & steady).any())


def agrees_in_full_precision(sample: Sample) -> bool:
    """A curve that does shows that the trainer has no rounding errors of half precision."""
    errors = np.abs(_relative_errors(sample))
    return len(errors) >= FEWEST_STEPS and 0 < errors.max() < FULL_PRECISION


def looks_like_half_precision(sample: Sample) -> bool:
    """Such errors are small, are there from the first steps, and go both ways."""
    errors = _relative_errors(sample)
    sizes = np.abs(errors)
    if sizes[0] > FIRST_ERROR or sizes.max() > LARGEST_ERROR:
        return False
    earlier = np.maximum(np.maximum.accumulate(sizes), _smallest_visible_error(sample))
    jumps = sizes[3:] > JUMP * earlier[2:-1]
    one_sided = np.count_nonzero(errors) >= FEWEST_STEPS and not errors.min() < 0 < errors.max()
    return not jumps.any() and not one_sided


def _relative_errors(sample: Sample) -> Floats:
    """For each step. A value that passes near zero is measured against the curve's usual size."""
    sizes = np.abs(sample.references).mean(axis=0)
    scale = np.maximum(np.maximum(sizes, sizes.mean()), np.finfo(float).tiny)
    return np.asarray((sample.values - sample.references).mean(axis=0) / scale)


def _smallest_visible_error(sample: Sample) -> float:
    logged_in_half = not (sample.references.astype(np.float32).view(np.uint32) & 0xFFF).any()
    printed = sample.resolution / (np.abs(sample.references).mean() or 1)
    return max(2**-10 if logged_in_half else 1e-6, float(printed))
