"""Finding the run in the second layout that the ranks' updates can be set against.

One process first gets all rows of an update at once. If that differs, and the numbers do not say why, it gets
them in the ways that a right trainer may need. Twins are made last, and only if a difference is still left.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import median

from traingate.audit import explanations, machine
from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, listed
from traingate.audit.fingerprints import added, distance, errors
from traingate.audit.folders import MAIN
from traingate.audit.modules import first_differing, outputs_of, owner_of, places_of
from traingate.audit.noise import MARGIN, PLAIN, UNIT, moves, rounding_of
from traingate.audit.pairs import Pair, pairs_of, played
from traingate.audit.run import Run
from traingate.audit.starts import Start, Stopped

_NO_ROUNDING = 0.01  # Noise above this in every update, in float32, has another source.
_FEWEST = 3  # updates that the second layout must make
_WITH_OPERANDS = Start("operands", "the run that records rows where they are used", MAIN, {"operands": True})


@dataclass
class Replay:
    dealing: str
    start: Start
    recorded: Run
    reference: Run
    pairs: list[Pair]
    findings: list[Finding] = field(default_factory=list)
    depends_on_the_split: bool = False  # All rows at once give another gradient, for no known reason.
    excuses_epochs: bool = False  # Not until a dealing has been tried in which the epochs keep in line.

    @property
    def compared(self) -> list[Pair]:
        return [pair for pair in self.pairs if not self.why_not(pair)]

    def why_not(self, pair: Pair) -> str:
        if pair.is_blind:
            return "rounding alone changes the gradient too much to compare it"
        if self.excuses_epochs and not pair.unfair and _is_of_another_epoch(pair) and pair.wrong:
            return "the second layout was in another epoch, and had another loss"
        return pair.unfair

    @property
    def differing(self) -> list[Pair]:
        return [pair for pair in self.compared if pair.wrong]

    @property
    def has_the_same_batch(self) -> bool:
        """Whether the second layout by itself reads as many rows for an update as all ranks do."""
        leaders = [team[0] for team in self.pairs[0].teams]
        ours, theirs = (
            median(
                sum(batch["count"] for rank in ranks for batch in step.ranks[rank].batches) for step in steps
            )
            for steps, ranks in ((self.recorded.steps, leaders), (self.reference.steps, [0]))
        )
        return bool(ours) and ours == theirs * len(self.reference.ranks)

    @property
    def was_fed_alike(self) -> bool:
        """Up to the first difference."""
        first = self.differing[0]
        seen = [pair.same_inputs for pair in self.compared if pair.index <= first.index]
        return (any(seen) and False not in seen) or (first.same_loss and first.as_many_rows)


def _is_of_another_epoch(pair: Pair) -> bool:
    return not pair.same_epoch and not pair.same_loss


def find_replay(audit: Audit, *, thorough: bool) -> Replay:
    """Without `thorough`, as when a fault is known already, it makes no start only to settle a difference."""
    tried: list[Replay] = []
    failures: list[NotJudged] = []
    for replay in _attempts(audit, tried, failures):
        if not replay.differing:
            if _settles(replay, tried):
                return _agreed(audit, replay, tried)
            continue
        tried.append(replay)
        if _is_explained(replay, finally_=not thorough):
            return replay
        if not thorough:
            raise NotJudged("it differs from one process, which the finding above may explain")
        if _is_plainly_wrong(audit, replay):
            break
    if not tried:
        raise failures[0]
    return _settled(audit, tried, failures)


def _settles(replay: Replay, tried: list[Replay]) -> bool:
    """Agreeing settles only the updates that were compared."""
    compared = {pair.index for pair in replay.compared}
    firsts = (one.differing[0] for one in tried if one.differing)
    return all(pair.index in compared or _is_of_another_epoch(pair) or not pair.index for pair in firsts)


def _attempts(audit: Audit, tried: list[Replay], failures: list[NotJudged]) -> Iterator[Replay]:
    for dealing in audit.dealings:
        try:
            yield (replay := _attempt(audit, audit.recording, dealing))
            if dealing == "apart" and (shares := _shares(replay)):
                start = replace(replay.start, name=f"{replay.start.name}-weighed")
                start.probe = start.probe | {"shares": shares}
                yield _paired(audit, dealing, start, replay.recorded, audit.start(start))
        except NotJudged as failure:
            failures.append(failure)
            if isinstance(failure, Stopped) and not failure.trained:
                return
    if _lacks_operands(tried):
        try:
            yield _attempt(audit, _WITH_OPERANDS, "apart")
        except NotJudged as failure:
            failures.append(failure)


def _lacks_operands(tried: list[Replay]) -> bool:
    """What no loader brought, such as a mask from a generator of NumPy's, can be met where it is used."""
    last = next((one for one in reversed(tried) if one.dealing == "apart"), None)
    if not last or last.recorded.steps[0].ranks[0].record.get("operands"):
        return False
    if any(one.differing[0].same_loss or _is_explained(one, finally_=True) for one in tried):
        return False
    return not (last.was_fed_alike and explanations.wrong_outputs(last.differing[0]))


def _attempt(audit: Audit, recording: Start, dealing: str) -> Replay:
    start, reference = audit.reference(recording, dealing)
    replay = _paired(audit, dealing, start, audit.recorded(recording), reference)
    tensors, first = replay.recorded.tensors, replay.pairs[0]
    apart = [key for key, drift in first.drift.items() if drift > rounding_of(tensors[key].dtype)]
    if not apart or first.index:
        return replay
    if recording.probe.get("copy_start"):
        raise NotJudged(f"{start.what} starts from other weights in {listed(apart)}", "Give both one seed.")
    probe = recording.probe | {"copy_start": True}
    return _attempt(
        audit, Start(f"{recording.name}-start", "the run that records weights", MAIN, probe), dealing
    )


def _paired(audit: Audit, dealing: str, start: Start, recorded: Run, reference: Run) -> Replay:
    pairs = list(pairs_of(audit, recorded, reference))
    replay = Replay(dealing, start, recorded, reference, pairs)
    due = {
        step.update for step in recorded.steps if step.ranks[0].record.get("recorded") and not step.skipped
    }
    if reference.cut_short and len({pair.update for pair in pairs}) < min(len(due), _FEWEST) and pairs:
        reason = f"{start.what} stopped after update {pairs[-1].update}: {reference.cut_short}"
        raise Stopped(reason, trained=True)
    if audit.allows("local_steps"):  # Replicas that go their own ways have no one set of weights to give.
        replay.pairs = pairs[:1]
    if replay.compared:
        return replay
    if pairs:
        raise NotJudged(f"no update could be compared: {replay.why_not(pairs[0])}", "Ask for more --steps.")
    why = reference.cut_short or "its steps and tensors are not those of the ranks"
    raise Stopped(f"{start.what} cannot be set against the ranks: {why}", trained=bool(reference.cut_short))


def _shares(replay: Replay) -> dict[str, list[float]]:
    """A trainer that weighs each rank by its count of labels needs the parts weighed alike."""
    shares = {}
    for pair in (pair for pair in replay.differing if len(pair.parts) > 1 and pair.same_inputs is not False):
        own = [added(one.own.table for one in part.ranks[0].micro_batches) for part in pair.parts]
        ours = pair.tables()[0]
        parts = [{key: one for key, one in table.items() if key in ours} for table in own]
        if not (weights := explanations.fitting_weights(pair, ours, parts, or_rounding=True)):
            return {}
        shares[str(pair.index)] = [weight * len(weights) / sum(weights) for weight in weights]
    return shares


def _is_explained(replay: Replay, *, finally_: bool) -> bool:
    """A plain factor is final only for a mean. A sum rightly grows with the rows that one process gets."""
    replay.findings = []
    differing = [pair for pair in replay.differing if not _is_of_another_epoch(pair)]
    for pair in differing:
        is_mean = bool(pair.gradients and pair.gradients.weight)
        found = explanations.by_one_factor(pair, replay.compared)
        if found and not (finally_ or (is_mean and replay.dealing == "whole")):
            break
        if not found and pair.same_loss:
            found = explanations.by_own_factors(pair)
        if not found and replay.dealing == "whole":
            found = explanations.by_other_weights(pair)
        replay.findings += [found] if found else []
    # In half precision, one update in many fits some explanation by chance.
    is_most = len(replay.findings) >= max(1, len(differing) / 2)
    if not is_most:
        replay.findings = []
    return is_most


def _is_plainly_wrong(audit: Audit, replay: Replay) -> bool:
    first = replay.differing[0]
    is_exact = audit.floor < 1e-3 and first.same_loss and bool(first.same_inputs)
    return is_exact and max(first.errors.values()) > PLAIN and not first.index


def _agreed(audit: Audit, replay: Replay, tried: list[Replay]) -> Replay:
    """Micro-batches that agree one by one may still be weighed wrongly, or mix their rows."""
    if replay.dealing != "whole":
        replay.findings = list(filter(None, map(explanations.by_term_weights, replay.compared)))
    whole = next((one.compared[0] for one in tried if one.dealing == "whole" and one is not replay), None)
    if whole and whole.same_inputs and replay.dealing == "apart":
        steps = whole.ours.ranks
        rightly = any(
            s.record.get("batch_statistics") or any(m.random for m in s.micro_batches) for s in steps
        )
        replay.findings += [] if rightly else list(filter(None, [explanations.by_outputs(whole)]))
        replay.depends_on_the_split = not rightly and not explanations.by_one_factor(whole, [])
    first = replay.compared[0]
    is_one_mean = bool(first.gradients and abs((first.gradients.weight or 0) - 1) < 0.01)
    # Parts hide a wrong constant divisor. The trainer's own batch, as one process has it, does not.
    if len(first.parts) > 1 and not is_one_mean and replay.has_the_same_batch:
        own = _attempt(audit, audit.recording, "across" if "across" in audit.dealings else "whole")
        replay.findings += filter(None, [explanations.by_the_ranks(own.compared[0])])
    return replay


def _settled(audit: Audit, tried: list[Replay], failures: list[NotJudged]) -> Replay:
    # A way of dealing that agreed for longer suits the trainer better.
    latest = max(replay.differing[0].index for replay in tried)
    for replay in (replay for replay in tried if replay.differing[0].index == latest):
        if _is_explained(replay, finally_=True):
            return replay
    for replay in tried:
        replay.excuses_epochs = True
    for replay in tried:
        if replay.compared and not replay.differing and _settles(replay, tried):
            return _agreed(audit, replay, tried)
    fair = [replay for replay in tried if replay.differing and replay.was_fed_alike]
    if not fair:
        reason = "no run of one process could be made to give the model the inputs that the ranks gave it"
        raise failures[0] if failures else NotJudged(reason, "Take the model's inputs from a DataLoader.")
    best = min(
        fair,
        key=lambda one: (-one.differing[0].index, not one.differing[0].same_loss, one.differing[0].error),
    )
    for sign in () if _is_plainly_wrong(audit, best) else (1, -1):
        add_twin(audit, best, sign)
        first = best.pairs[0]
        if audit.floor < 1e-3 and min(pair.noise.typical for pair in best.pairs) > _NO_ROUNDING:
            if not (device := machine.faulty_device(audit, first.update)):
                reason = "one process gives other gradients each time, on the same rows and weights"
                raise NotJudged(reason, "Seed every generator that the loss or the model draws from.")
            best.pairs = list(pairs_of(audit, best.recorded, best.reference))
            best.findings = [device]
            return best
        if not best.compared:
            raise NotJudged(best.why_not(best.pairs[0]), "Audit the trainer in float32.")
        if not best.differing:
            return _agreed(audit, best, tried)
    first = best.differing[0]
    if failures and not first.same_loss and not explanations.wrong_outputs(first):
        raise failures[0]  # The way of dealing that could not be tried may be the one that it needs.
    best.findings = [_located(best, pair) for pair in best.differing]
    if audit.ranks > 1 and not first.same_loss:
        if device := machine.faulty_device(audit, first.update):
            best.findings = [device]
        else:
            best.findings[0].message += machine.how_it_repeats(audit, first.update)
    return best


def _located(replay: Replay, pair: Pair) -> Finding:
    found = explanations.by_outputs(pair) or explanations.unexplained(pair)
    outputs = outputs_of([pair.ours]), outputs_of(pair.parts)
    module = first_differing(*outputs, pair.tolerance("")) if pair.same_inputs and not pair.same_loss else ""
    found.place = places_of(replay.recorded).get(module or owner_of(next(iter(found.tensors), "")))
    return found


def add_twin(audit: Audit, replay: Replay, sign: int) -> None:
    """The same start with its weights moved by one unit of rounding. One sign or the other tips any ReLU."""
    unit = max(UNIT[run.precision] for run in (replay.recorded, replay.reference))
    name = f"{replay.start.name}-twin{'' if sign > 0 else '2'}"
    probe = replay.start.probe | {"shake": sign * unit}
    twin = audit.start(replace(replay.start, name=name, what="the twin run", probe=probe))
    steps = {index: parts[-1] for index, parts in played(twin).items() if parts[-1] in twin.sound_steps}
    noises = {}
    for pair in (pair for pair in replay.pairs if pair.index in steps):
        shaken, plain = steps[pair.index], pair.theirs
        noises[pair.index] = errors(shaken.whole("reduced"), plain.whole("reduced"))
        moved, wanted = (moves(step.whole("before"), step.whole("weights")) for step in (shaken, plain))
        for key in moved.keys() & wanted.keys():
            noise = MARGIN * distance(moved[key], wanted[key])
            pair.step_noise[key] = max(noise, pair.step_noise.get(key, 0.0))
    keys = {key for noise in noises.values() for key in noise}
    usual = {key: median(noise[key] for noise in noises.values() if key in noise) for key in keys}
    for pair in replay.pairs:
        pair.noise.learn(usual)
        pair.noise.learn(noises.get(pair.index, {}))
