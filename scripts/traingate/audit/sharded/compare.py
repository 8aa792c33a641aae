"""Two runs in different layouts that each go their own way, as versions and the cases of a matrix do.

Nothing is played again, so the trainer must give both the same weights and rows. Then one run serves as the
reference of any number of layouts.
"""

from dataclasses import dataclass

from traingate.audit.compare import Twins, how_gradients_differ, kink_warning, named, noise_between
from traingate.audit.findings import Finding, NotJudged, Ruling, listed, spans
from traingate.audit.noise import KINK
from traingate.audit.sharded.matching import Matching
from traingate.audit.sharded.pairs import SampledTables, by_copies, located, wrong_step
from traingate.audit.sharded.samples import sampled_run
from traingate.audit.trace import StepTrace, Trace

_WEIGHTS = "Let both load one checkpoint, or draw whole tensors from one seed. An audit needs neither."
_ROWS = "Give each update the same rows in every layout, or audit the layout, which plays its rows again."
_DROPOUT = "Layouts draw random numbers differently, so switch dropout off in the probe."
_GRADIENT = "Look at the collectives, the loss and the clipping. An audit of this layout tells them apart."


@dataclass(kw_only=True, eq=False)
class FreeUpdate(SampledTables):
    ours: list[StepTrace]
    theirs: list[StepTrace]
    fixed: float  # the user's tolerance, which goes before any other

    @property
    def update(self) -> int:
        return self.ours[0].update

    @property
    def is_a_kink(self) -> bool:
        """Weights that have drifted can put one input on the other side of a ReLU, or to another expert."""
        wrong = self.wrong
        is_slight = self.errors[wrong[0]] < KINK and len(wrong) < len(self.errors)
        return self.turn > 1 and is_slight and self.proportional.isdisjoint(wrong)

    def tolerance(self, key: str) -> float:
        return self.fixed or super().tolerance(key)


def compare_layouts(trace: Trace, reference: Trace, other: str, rel_tol: float, twins: Twins) -> Ruling:
    match = Matching(sampled_run(trace.samples), sampled_run(reference.samples))
    match.require_names()
    if match.unlike:
        count = len({*match.tensors, *match.unlike})
        message = f"it starts from other values than {other} in {named(match.unlike, count)}"
        return Ruling([Finding(1, "init", message, _WEIGHTS, match.unlike)])
    noise, ruling = noise_between(trace, reference), Ruling()
    compared, seen = list[int](), set[str]()
    turns = range(1, min(match.ours.turns, match.theirs.turns) + 1)
    for turn, ours, theirs in zip(turns, _made(trace), _made(reference), strict=False):
        pair = FreeUpdate(match=match, turn=turn, noise=noise, ours=ours, theirs=theirs, fixed=rel_tol)
        if pair.update != theirs[0].update:
            message = f"after an overflow, either it or {other} skips the step"
            return Ruling([Finding(min(pair.update, theirs[0].update), "update", message, _GRADIENT)])
        for measured in (own for update, own in twins if update == pair.update):
            noise.learn(measured)
        if pair.is_blind:
            break
        if pair.wrong and pair.is_a_kink:
            ruling.warnings = [kink_warning(pair.update)]
            noise.learn(pair.errors)
        if found := _gradient(pair, other) or wrong_step(pair, other):
            return Ruling([found])
        ruling.errors |= {(key, pair.update): (e, pair.tolerance(key)) for key, e in pair.errors.items()}
        seen |= {key for key, error in pair.errors.items() if pair.sees(key, error)}
        compared.append(pair.update)
        noise.learn(pair.errors)
    if not compared:
        raise NotJudged("no update could be compared: rounding alone changes all of its gradient")
    if lacking := [key for key in match.tensors if key not in seen]:
        raise NotJudged(f"rounding alone changes the gradient of {listed(lacking)} too much to compare it")
    worst = max(error for error, _ in ruling.errors.values())
    ruling.compared = (
        f"in every shard and copy, the same within rounding as {other} in {len(compared)} updates "
        f"of {len(seen)} tensors; gradients differ by at most {worst:.1e}"
    )
    ruling.left_out.append("gradients before clipping: two layouts are compared by what their optimizers get")
    if later := range(compared[-1] + 1, trace.updates + 1):
        is_sampled = len(compared) < len(turns)
        why = "by then rounding alone takes runs far apart" if is_sampled else "they were not sampled"
        ruling.left_out.append(f"{spans('update', later)}: {why}")
    return ruling


def _made(trace: Trace) -> list[list[StepTrace]]:
    """The steps of each update that was not skipped."""
    updates: dict[int, list[StepTrace]] = {}
    for step in (step for step in trace.steps if not step.skipped):
        updates.setdefault(step.update, []).append(step)
    return list(updates.values())


def _gradient(pair: FreeUpdate, other: str) -> Finding | None:
    if not (wrong := pair.wrong):
        return None
    if found := by_copies(pair):
        return located(found, pair)
    effect = how_gradients_differ(*pair.tables(), wrong, other)
    found = Finding(pair.update, "gradient", effect, _GRADIENT, wrong)
    ours, theirs = pair.ours[0], pair.theirs[0]
    if not pair.agrees_somewhere:
        if ours.loaded and theirs.loaded and ours.loaded != theirs.loaded and ours.rows != theirs.rows:
            return Finding(pair.update, "data", f"it loads other rows; {effect}", _ROWS, wrong)
        if ours.random or theirs.random:
            return Finding(pair.update, "gradient", f"with other random numbers, {effect}", _DROPOUT, wrong)
    return located(found, pair)
