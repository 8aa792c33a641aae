"""Follows two runs step by step, and finds the first thing in which they differ by more than rounding."""

import math
from dataclasses import dataclass, field

import numpy as np

from traingate.audit.allowance import KINK, Allowance, rounding_of
from traingate.audit.findings import listed, percent, times
from traingate.audit.fingerprints import ZERO, Table, common_ratio, distance, errors, scaled, size
from traingate.audit.trace import Moment, Trace


@dataclass
class Difference:
    phase: str
    words: str
    tensors: list[str] = field(default_factory=list)


def named(keys: list[str], of: int) -> str:
    return f"all {of} tensors" if len(keys) == of > 1 else listed(keys)


def amount(table: Table, reference: Table, keys: list[str]) -> str:
    ours, theirs = ({key: side.get(key, ZERO) for key in keys} for side in (table, reference))
    worst = max(errors(table, reference)[key] for key in keys)
    if math.isinf(worst):
        return "is not finite"
    factor = common_ratio(ours, theirs)
    if math.isfinite(factor) and max(errors(ours, scaled(theirs, factor)).values()) < worst / 30:
        return f"is {times(factor)} that of"
    return f"differs by {'up to ' * (len(keys) > 1)}{percent(worst)} from that of"


def unequal_weights(table: Table, reference: Table, dtypes: dict[str, str]) -> list[str]:
    found = errors(table, reference)
    wrong = [key for key in found if found[key] > rounding_of(dtypes.get(key, ""))]
    return sorted(wrong, key=lambda key: -found[key])


def unequal_settings(ours: Moment, theirs: Moment) -> tuple[str, list[str]]:
    """The first setting that differs, in words, and the tensors that it applies to."""
    if keys := sorted(ours.settings.keys() ^ theirs.settings.keys()):
        return f"the optimizer holds {named(keys, len(ours.weights))} in only one run, against", keys
    wrong: dict[str, list[str]] = {}
    for key, own in ours.settings.items():
        for name in own.keys() & theirs.settings[key].keys():
            for value, wanted in zip(own[name], theirs.settings[key][name], strict=True):
                if not math.isclose(value, wanted, rel_tol=1e-6):
                    wrong.setdefault(f"{name} is {value:.7g}, and {wanted:.7g} in", []).append(key)
                    break
    return min(wrong.items(), default=("", []))


class Divergence:
    def __init__(self, trace: Trace, reference: Trace, other: str, rel_tol: float = 0) -> None:
        """`other` is what to call the reference."""
        self.other, self.dtypes = other, reference.dtypes
        self.allowance = Allowance({trace.precision, reference.precision}, reference.dtypes, rel_tol)
        self.weights = trace.initial, reference.initial
        self.errors: dict[str, float] = {}  # of the last step's gradients
        self.exact = True
        self.kinks: list[int] = []

    def step(self, ours: Moment, theirs: Moment) -> Difference | None:
        if ours.skipped != theirs.skipped:
            return Difference("update", f"after an overflow, either it or {self.other} skips the step")
        if ours.skipped:
            return None
        found = self._gradient(ours, theirs) or self._clipping(ours, theirs) or self._update(ours, theirs)
        self.allowance.learn(self.errors)
        self.weights = ours.weights, theirs.weights
        return found

    def _gradient(self, ours: Moment, theirs: Moment) -> Difference | None:
        self.errors = errors(ours.reduced, theirs.reduced)
        self.exact &= not any(self.errors.values())
        count, wrong = len(self.errors), self.allowance.beyond(self.errors)
        if wrong and self._is_a_kink(ours, theirs, wrong):
            self.kinks.append(ours.update)
            self.allowance.learn(self.errors)
            wrong = []
        if not wrong:
            keys = [key for key in self.allowance.beyond(ours.apart) if key not in theirs.apart]
            words = f"the ranks disagree on the gradient of {named(keys, count)}" if keys else ""
            return (
                Difference("reduction", f"{words}, and in {self.other} they do not", keys) if keys else None
            )
        effect = f"the gradient of {named(wrong, count)} {amount(ours.reduced, theirs.reduced, wrong)}"
        effect = effect if effect.endswith("finite") else f"{effect} {self.other}"
        phase, cause = self._cause(ours, theirs, wrong)
        return Difference(phase, f"{cause}; {effect}" if cause else effect, wrong)

    def _cause(self, ours: Moment, theirs: Moment, wrong: list[str]) -> tuple[str, str]:
        if ours.rows != theirs.rows:
            return "data", "the model is fed other rows"
        outputs, loss = (self._differs(*pair) for pair in _forward(ours, theirs))
        is_multiple = "times" in amount(ours.reduced, theirs.reduced, wrong)
        # Where the outputs are unknown, another split of the batch changes the loss only by its weighting.
        if outputs or (outputs is None and loss and ours.split == theirs.split and not is_multiple):
            drawn = ", with other random numbers" * (ours.generator != theirs.generator)
            return "forward", f"the model gives other results for the same rows{drawn}"
        if loss:
            return "gradient", f"the loss is {ours.loss:.6g}, not {theirs.loss:.6g}"
        is_known = len(ours.split) + len(theirs.split) > 2 and wrong[0] in ours.own.keys() & theirs.own.keys()
        if is_known and wrong[0] not in self.allowance.beyond(errors(ours.own, theirs.own)):
            return "reduction", "the gradients agree as backward makes them"
        return "gradient", ""

    def _differs(self, ours: list[float], theirs: list[float]) -> bool | None:
        if not ours or not theirs:
            return None
        return not np.allclose(ours, theirs, rtol=self.allowance.of() / 10, atol=0)

    def _is_a_kink(self, ours: Moment, theirs: Moment, wrong: list[str]) -> bool:
        """Rounding can put one input on the other side of a ReLU. The results stay, as do later layers."""
        forward = _forward(ours, theirs)
        return (
            not self.allowance.fixed
            and self.errors[wrong[0]] < KINK
            and len(wrong) < len(self.errors)
            and not (self.exact_before and all(own == other for own, other in forward))
            and not any(self._differs(*pair) for pair in forward)
            and "times" not in amount(ours.reduced, theirs.reduced, wrong)
        )

    @property
    def exact_before(self) -> bool:
        return not any(errors(*self.weights).values())

    def _clipping(self, ours: Moment, theirs: Moment) -> Difference | None:
        found = errors(ours.applied, theirs.applied)
        self.exact &= not any(found.values())
        if not (wrong := self.allowance.beyond(found)):
            return None
        words = f"the gradient of {named(wrong, len(found))} {amount(ours.applied, theirs.applied, wrong)}"
        return Difference("clipping", f"after clipping, {words} {self.other}", wrong)

    def _update(self, ours: Moment, theirs: Moment) -> Difference | None:
        words, keys = unequal_settings(ours, theirs)
        if words:
            return Difference("update", f"{words} {self.other}", keys)
        moved, wanted = (
            {key: one - before.get(key, one) for key, one in moment.weights.items()}
            for moment, before in zip((ours, theirs), self.weights, strict=True)
        )
        # Adam takes a whole step on the sign of a tiny gradient, so it turns an error e into about √e.
        noise = max(self.allowance.typical, float(np.median(list(self.errors.values()) or [0])))
        share = max(self.allowance.fixed, 1e-4 + 20 * math.sqrt(noise))
        wrong = [
            key
            for key, step in wanted.items()
            if not distance(moved.get(key, ZERO), step)
            <= share * size(step) + rounding_of(self.dtypes.get(key, "")) * size(theirs.weights[key])
        ]
        # Where gradients are not bit for bit the same, one that is truly zero moves its tensor at random.
        if len(wrong) <= (0 if self.exact else len(wanted) // 2):
            return None
        words = f"the step of {named(wrong, len(wanted))} {amount(moved, wanted, wrong)} {self.other}"
        return Difference("update", f"on the same gradient, {words}", wrong)


def _forward(ours: Moment, theirs: Moment) -> list[tuple[list[float], list[float]]]:
    losses = [[] if moment.loss is None else [moment.loss] for moment in (ours, theirs)]
    return [(ours.outputs, theirs.outputs), (losses[0], losses[1])]
