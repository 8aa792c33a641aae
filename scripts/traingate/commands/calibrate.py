"""Proposing tolerances from a build of healthy repeats."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from traingate.checks.check import traits_of
from traingate.checks.outcome import CannotJudge
from traingate.commands.edits import Edit, text_of
from traingate.commands.samples import (
    Sample,
    Samples,
    agrees_in_full_precision,
    fails_steadily,
    looks_like_half_precision,
)
from traingate.commands.suite_edit import deciding_layer, set_number, value_at, written_check
from traingate.config.yaml_file import KeyPath, parse_yaml
from traingate.errors import UserError
from traingate.records.plan import Plan, PlannedCheck, PlannedSuite
from traingate.stats.tolerances import Reach, reach, rounded_up

ROUNDING_SIZED = 1e-5  # of a value

# A battery's checks are not in its file. Those of time and memory allow for load, which repeats do not show.
_BATTERY_KEYS = {
    **{name: name for name in ("loss", "grad_norm", "test_loss", "test_accuracy")},
    **{f"resume_{name}": name for name in ("loss", "grad_norm")},
    **{f"repeat_{name}": "repeat" for name in ("loss", "grad_norm", "test_loss")},
}


@dataclass
class Proposal:
    edits: list[Edit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # one for each check
    healthy: bool = True


class _Subject(NamedTuple):
    suite: PlannedSuite
    check: PlannedCheck
    samples: list[Sample]
    path: KeyPath  # of the check in its file, or of the battery's tolerance

    @property
    def generated(self) -> bool:
        return isinstance(self.path[-1], str)


def propose(plan: Plan, usual_repeats: dict[str, int]) -> Proposal:
    """`usual_repeats` are those of an ordinary build, whose checks share one chance of a false alarm."""
    proposal = Proposal()
    subjects = [subject for suite in plan["suites"] for subject in _subjects(plan, suite, proposal)]
    checks = sum(len(subject.samples) * usual_repeats[subject.suite["name"]] for subject in subjects)
    numbers: defaultdict[str, dict[KeyPath, float]] = defaultdict(dict)
    for subject in subjects:
        title = f"{subject.suite['name']}: {subject.check['name']}"
        try:
            warning = _explain_steady_failures(subject, subjects)
            key, found = _fit(subject, checks)
        except CannotJudge as error:
            proposal.notes.append(f"{title}: not calibrated, {error}")
            proposal.healthy = False
            continue
        if not found.tolerance:
            proposal.notes.append(f"{title}: unchanged, the repeats show no noise to allow for")
            continue
        path, tolerance = (
            subject.path if subject.generated else (*subject.path, key),
            rounded_up(found.tolerance),
        )
        own = numbers[subject.suite["file"]]
        own[path] = max(own.get(path, 0), tolerance)
        least = found.detectable + tolerance - found.tolerance
        proposal.notes.append(
            f"{title}: {key} {subject.check['options'][key]:g} -> {tolerance:g}; it then detects a change of "
            + (f"{100 * least:.3g}%" if key == "rel_tol" else f"{least:.3g}")
            + warning
        )
    for file, own in numbers.items():
        text = text_of(Path(file))
        for path, tolerance in own.items():
            try:
                text = set_number(text, file, path, tolerance)
            except UserError as error:
                proposal.notes.append(str(error))
        proposal.edits.append(Edit(Path(file), text))
    return proposal


def _subjects(plan: Plan, suite: PlannedSuite, proposal: Proposal) -> list[_Subject]:
    by_name = defaultdict(list)
    for check in suite["checks"]:
        if not check["skip"] and traits_of(check["kind"]).calibrated:
            by_name[check["name"]].append(check)
    samples, subjects = Samples(plan, suite), []
    for name, checks in by_name.items():
        options, path = checks[0]["options"], _place(plan, suite, name)
        if not options["metric"] or options.get("straight", "") is None:
            proposal.notes.append(f"{suite['name']}: {name}: not calibrated, it compares no metric's values")
        elif not path:
            proposal.notes.append(
                f"{suite['name']}: {name}: not calibrated, it has no plain tolerance to set"
            )
        else:
            try:
                subjects.append(_Subject(suite, checks[0], samples.of(checks), path))
            except (CannotJudge, OverflowError) as error:
                proposal.notes.append(f"{suite['name']}: {name}: not calibrated, {error}")
                proposal.healthy = False
    return subjects


def _place(plan: Plan, suite: PlannedSuite, name: str) -> KeyPath:
    text = text_of(Path(suite["file"]))
    where = (text, suite["file"], plan["site"], plan["tier"])
    index, keys = written_check(suite, name)
    path = (*deciding_layer(*where, ("checks",)), index)
    if value_at(parse_yaml(text, suite["file"]).data, path) == keys:
        return () if any(isinstance(keys.get(key), str) for key in ("rel_tol", "abs_tol")) else path
    if suite["from_battery"] and name in _BATTERY_KEYS:
        return deciding_layer(*where, ("battery", "tolerances", _BATTERY_KEYS[name]))
    return ()


def _size(subject: _Subject, sample: Sample) -> np.ndarray:
    """What a relative tolerance is a share of."""
    sizes = np.abs(sample.references)
    return np.asarray(
        np.minimum(sizes, np.abs(sample.values)) if traits_of(subject.check["kind"]).symmetric else sizes
    )


def _explain_steady_failures(subject: _Subject, subjects: list[_Subject]) -> str:
    """A warning where only half precision can excuse them. Raises CannotJudge where it cannot."""
    options = subject.check["options"]
    failing = []
    for sample in subject.samples:
        allowed = np.maximum(options["abs_tol"], options["rel_tol"] * _size(subject, sample))
        if options.get("to_printed_digits"):
            allowed = np.maximum(allowed, 1.001 * sample.resolution)
        if fails_steadily(sample, allowed, options.get("better", "neither")):
            failing.append(sample)
    if not failing:
        return ""
    related = [sample for other in subjects if other.suite is subject.suite for sample in other.samples]
    if (
        traits_of(subject.check["kind"]).yardstick == "stored"
        or any(map(agrees_in_full_precision, related))
        or not all(map(looks_like_half_precision, failing))
    ):
        raise CannotJudge(
            "every repeat fails it in the same way: that is a fault or a stale value, not noise"
        )
    return ". Every repeat is off alike, as in half precision; in float32 that would be a fault"


def _fit(subject: _Subject, checks: int) -> tuple[str, Reach]:
    """Which key to set, and to what. A tolerance of 0 leaves it as it is."""
    options, samples = subject.check["options"], subject.samples
    better = options.get("better", "neither")
    exact = all((sample.values == sample.references).all() for sample in samples)
    if exact and subject.generated:
        return "rel_tol", Reach(0, 0)

    def size(sample: Sample) -> np.ndarray:
        return _size(subject, sample)

    def bound(sample: Sample, scale: np.ndarray) -> Reach:
        errors = (sample.values - sample.references) / scale
        rounding = bool(np.abs(sample.values - sample.references).max() < ROUNDING_SIZED * size(sample).max())
        resolution = sample.resolution / scale.min()
        return reach(errors, resolution, checks, better=better, paired=sample.paired, rounding=rounding)

    absolute = [bound(sample, np.ones(1)) for sample in samples]
    near_zero = any(
        size(sample).min() <= np.abs(sample.values - sample.references).max() for sample in samples
    )
    if subject.generated:
        floor = 1 if options["abs_tol"] else 0  # The battery's one number for the loss is both tolerances.
        if any(not np.maximum(size(sample), floor).all() for sample in samples):
            return "rel_tol", Reach(0, 0)
        return "rel_tol", max(bound(sample, np.maximum(size(sample), floor)) for sample in samples)
    if not options["rel_tol"] and (options["abs_tol"] or near_zero):
        return "abs_tol", max(absolute)
    if any(not size(sample).all() for sample in samples):
        return "abs_tol", max(absolute)
    uncovered = [
        s for s, found in zip(samples, absolute, strict=True) if found.tolerance > options["abs_tol"]
    ]
    return "rel_tol", max((bound(sample, size(sample)) for sample in uncovered), default=Reach(0, 0))
