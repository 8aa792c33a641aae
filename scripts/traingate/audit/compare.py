"""Two runs that each go their own way, as versions or a resume do: the first thing in which they differ."""

import math

import numpy as np

from traingate.audit.findings import Finding, NotJudged, Phase, Ruling, listed, percent, times, worst_first
from traingate.audit.fingerprints import ZERO, Table, common_ratio, distance, errors, ratio, scaled, size
from traingate.audit.modules import first_differing, owner_of
from traingate.audit.noise import BLIND, EQUAL, FLOOR, KINK, MARGIN, Noise, moves, rounding_of, step_tolerance
from traingate.audit.run import Quantity, Run, differences
from traingate.audit.trace import StepTrace, Trace, with_shared_names

Twins = list[tuple[int, dict[str, float]]]  # an update, and how far a twin's gradients are off there
_ADVICE = {
    "init": "Look at the seed, at how the model is built, and at what is loaded into it.",
    "data": "Look at the sampler, its seed and epoch, and at how rows are prepared.",
    "forward": "Look at the model and its precision. If only dropout may differ, switch it off in the probe.",
    "gradient": "Look at how the loss is computed, and at how micro-batches and ranks are weighted in it.",
    "reduction": "Look at what happens between backward and the step: the exchange, hooks and zero_grad.",
    "clipping": "Look at the limit, and at which tensors the norm is taken over.",
    "update": "Look at the optimizer, its parameter groups and the schedule.",
}


def _finding(update: int, phase: Phase, message: str, tensors: list[str] | None = None) -> Finding:
    return Finding(update, phase, message, _ADVICE[phase], tensors or [])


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


def how_gradients_differ(table: Table, reference: Table, keys: list[str], other: str) -> str:
    words = f"the gradient of {named(keys, len(table | reference))} {amount(table, reference, keys)}"
    return words if words.endswith("finite") else f"{words} {other}"


def kink_warning(update: int) -> str:
    return f"update {update} differs by under {KINK:.0%}, and in some layers only"


def unequal_weights(table: Table, reference: Table, dtypes: dict[str, str]) -> list[str]:
    found = errors(table, reference)
    wrong = [key for key in found if found[key] > rounding_of(dtypes.get(key, ""))]
    return sorted(wrong, key=lambda key: -found[key])


def unequal_settings(ours: StepTrace, theirs: StepTrace) -> tuple[str, list[str]]:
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


def noise_between(trace: Trace, reference: Trace) -> Noise:
    floor = max(FLOOR[trace.precision], FLOOR[reference.precision])
    # Fingerprints see the rounding of sums in half precision.
    if not trace.is_laid_out_unlike(reference) and {"bfloat16", "float16"} & set(reference.dtypes.values()):
        floor *= MARGIN
    return Noise(floor, 2 * MARGIN)  # Each update amplifies the errors of those before.


class Divergence:
    def __init__(self, trace: Trace, reference: Trace, other: str, rel_tol: float = 0) -> None:
        """`other` is what to call the reference."""
        self.other, self.dtypes = other, reference.dtypes
        self.places, self.fixed = trace.places, rel_tol
        self.noise = noise_between(trace, reference)
        self.weights = trace.initial, reference.initial
        self.errors: dict[str, float] = {}  # of the last step's gradients
        self.exact = True
        self.kinks: list[int] = []

    def tolerance(self, key: str = "") -> float:
        return self.fixed or min(self.noise.tolerance(key), BLIND)

    @property
    def is_blind(self) -> bool:
        return not self.fixed and self.noise.tolerance() > BLIND

    def _beyond(self, errors: dict[str, float]) -> list[str]:
        return worst_first({key: error for key, error in errors.items() if error > self.tolerance(key)}, 0)

    def step(self, ours: StepTrace, theirs: StepTrace) -> Finding | None:
        if ours.skipped != theirs.skipped:
            return _finding(
                ours.update, "update", f"after an overflow, either it or {self.other} skips the step"
            )
        if ours.skipped:
            return None
        found = self._gradient(ours, theirs) or self._clipping(ours, theirs) or self._update(ours, theirs)
        self.noise.learn(self.errors)
        self.weights = ours.weights, theirs.weights
        return found

    def _gradient(self, ours: StepTrace, theirs: StepTrace) -> Finding | None:
        self.errors = errors(ours.reduced, theirs.reduced)
        self.exact &= not any(self.errors.values())
        count, wrong = len(self.errors), self._beyond(self.errors)
        if wrong and self._is_a_kink(ours, theirs, wrong):
            self.kinks.append(ours.update)
            self.noise.learn(self.errors)
            wrong = []
        if not wrong:
            keys = [key for key in self._beyond(ours.apart) if key not in theirs.apart]
            words = f"the ranks disagree on the gradient of {named(keys, count)}" if keys else ""
            return (
                _finding(ours.update, "reduction", f"{words}, and in {self.other} they do not", keys)
                if keys
                else None
            )
        effect = how_gradients_differ(ours.reduced, theirs.reduced, wrong, self.other)
        phase, cause = self._cause(ours, theirs, wrong)
        found = _finding(ours.update, phase, f"{cause}; {effect}" if cause else effect, wrong)
        if phase == "forward":
            found.place = self.places.get(first_differing(ours.modules, theirs.modules, self.noise.floor))
        elif phase == "gradient" and len(wrong) < count:
            found.place = self.places.get(owner_of(next((key for key in ours.own if key in wrong), "")))
        return found

    def _cause(self, ours: StepTrace, theirs: StepTrace, wrong: list[str]) -> tuple[Phase, str]:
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
        if is_known and wrong[0] not in self._beyond(errors(ours.own, theirs.own)):
            return "reduction", "the gradients agree as backward makes them"
        return "gradient", ""

    def _differs(self, ours: list[float], theirs: list[float]) -> bool | None:
        if not ours or not theirs:
            return None
        return not np.allclose(ours, theirs, rtol=self.tolerance() / 10, atol=0)

    def _is_a_kink(self, ours: StepTrace, theirs: StepTrace, wrong: list[str]) -> bool:
        """Rounding can put one input on the other side of a ReLU. The results stay, as do later layers."""
        forward = _forward(ours, theirs)
        return (
            not self.fixed
            and self.errors[wrong[0]] < KINK
            and len(wrong) < len(self.errors)
            and not (self.exact_before and all(own == other for own, other in forward))
            and not any(self._differs(*pair) for pair in forward)
            and "times" not in amount(ours.reduced, theirs.reduced, wrong)
        )

    @property
    def exact_before(self) -> bool:
        return not any(errors(*self.weights).values())

    def _clipping(self, ours: StepTrace, theirs: StepTrace) -> Finding | None:
        found = errors(ours.applied, theirs.applied)
        self.exact &= not any(found.values())
        if not (wrong := self._beyond(found)):
            return None
        words = f"the gradient of {named(wrong, len(found))} {amount(ours.applied, theirs.applied, wrong)}"
        return _finding(ours.update, "clipping", f"after clipping, {words} {self.other}", wrong)

    def _update(self, ours: StepTrace, theirs: StepTrace) -> Finding | None:
        words, keys = unequal_settings(ours, theirs)
        if words:
            return _finding(ours.update, "update", f"{words} {self.other}", keys)
        moved, wanted = moves(self.weights[0], ours.weights), moves(self.weights[1], theirs.weights)
        noise = MARGIN**2 * max(self.noise.typical, float(np.median(list(self.errors.values()) or [0])))
        wrong, multiples = [], []
        for key, step in wanted.items():
            own, sizes = moved.get(key, ZERO), (size(step), size(theirs.weights[key]))
            allowed = step_tolerance(
                max(self.fixed, FLOOR["float32"]), noise, *sizes, self.dtypes.get(key, "")
            )
            if not (off := distance(own, step)) <= allowed:
                wrong.append(key)
                multiples += [key] if distance(own, step * ratio(own, step)) < off / 10 else []
        # Where gradients are not bit for bit the same, one that is truly zero moves its tensor at random.
        if not (wrong := wrong if self.exact or len(wrong) > len(wanted) // 2 else multiples):
            return None
        words = f"the step of {named(wrong, len(wanted))} {amount(moved, wanted, wrong)} {self.other}"
        return _finding(ours.update, "update", f"on the same gradient, {words}", wrong)


def _forward(ours: StepTrace, theirs: StepTrace) -> list[tuple[list[float], list[float]]]:
    losses = [[] if moment.loss is None else [moment.loss] for moment in (ours, theirs)]
    return [(ours.outputs, theirs.outputs), (losses[0], losses[1])]


def compare_traces(trace: Trace, reference: Trace, other: str, rel_tol: float, twins: Twins) -> Ruling:
    trace, reference, renamed = with_shared_names(trace, reference)
    if found := _start(trace, reference, other):
        return Ruling([found])
    divergence, ruling = Divergence(trace, reference, other, rel_tol), Ruling()
    if renamed:
        ruling.left_out.append(f"the directions of {named(renamed, len(trace.initial))}: only sizes compare")
    compared = 0
    for ours, theirs in zip(trace.steps, reference.steps, strict=False):
        for measured in (own for update, own in twins if update == ours.update):
            divergence.noise.learn(measured)
        if divergence.is_blind:
            ruling.left_out.append(f"updates after {compared}: by then rounding alone takes runs far apart")
            break
        tolerances = {key: divergence.tolerance(key) for key in ours.reduced.keys() | theirs.reduced.keys()}
        if found := divergence.step(ours, theirs):
            return Ruling([found])
        if not ours.skipped and divergence.errors:
            compared = ours.update
            ruling.errors |= {(key, compared): (e, tolerances[key]) for key, e in divergence.errors.items()}
    if not compared:
        raise NotJudged(
            "no update could be compared: it had no gradient, or rounding alone changed all of it"
        )
    how = "identical to" if divergence.exact and divergence.exact_before else "the same within rounding as"
    ruling.compared = f"{how} {other} in {compared} updates of {len(trace.initial)} tensors"
    if worst := max(error for error, _ in ruling.errors.values()):
        ruling.compared += f"; gradients differ by at most {worst:.1e}"
    for update in divergence.kinks[:1]:
        ruling.warnings.append(kink_warning(update))
    return ruling


def _start(trace: Trace, reference: Trace, other: str) -> Finding | None:
    every = trace.initial | reference.initial
    if keys := [key for key in every if (key in trace.initial) != (key in reference.initial)]:
        return _finding(1, "init", f"either it or {other} does not train {named(keys, len(every))}", keys)
    if keys := unequal_weights(trace.initial, reference.initial, trace.dtypes | reference.dtypes):
        message = f"it starts from other values than {other} in {named(keys, len(every))}"
        return _finding(1, "init", message, keys)
    return None


def compare_ranks(run: Run, rel_tol: float) -> Ruling:
    """Whether all ranks hold the same weights and gradients."""
    if not (shared := differences([rank.initial for rank in run.ranks])):
        raise NotJudged("no two ranks hold a copy of the same tensor: nothing to compare")
    later: list[tuple[Phase, str, Quantity]] = [
        ("reduction", "gradient", "reduced"),
        ("clipping", "clipped gradient", "applied"),
        ("update", "new values", "weights"),
    ]
    stages: list[tuple[int, Phase, str, dict[str, float]]] = [(1, "init", "start", shared)]
    for step in (step for step in run.steps if not step.skipped):
        for phase, what, quantity in later:
            stages.append(
                (step.update, phase, what, differences([own.tables[quantity] for own in step.ranks]))
            )
    for update, phase, what, found in stages:
        if wrong := worst_first(found, rel_tol or EQUAL):
            words = (
                f"the ranks differ in the {what} of {named(wrong, len(found))}, by {percent(found[wrong[0]])}"
            )
            return Ruling([_finding(update, phase, words, wrong)])
    return Ruling(
        compared=f"{len(run.ranks)} ranks agree on {len(shared)} tensors in all {run.updates} updates"
    )
