"""What the comparison of two layouts finds in gradients, clipping and steps, and what it covers."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from traingate.audit import explanations
from traingate.audit.context import Audit
from traingate.audit.findings import (
    Finding,
    NotJudged,
    Ruling,
    gradient_of,
    listed,
    percent,
    spans,
    the_others,
    times,
)
from traingate.audit.findings import worst_first as worst
from traingate.audit.fingerprints import common_ratio, distance, errors, ratio, scaled, size
from traingate.audit.gradients import mean_gradient
from traingate.audit.noise import BLIND, PLAIN
from traingate.audit.sharded.pairs import SampledPair, by_copies, located, wrong_step
from traingate.audit.sharded.replay import Layouts, OtherCopies, SampledReplay

_JUMP = 100  # by which no gradient grows in one update
_LEFT_OVER = 0.02  # of such a gradient may be new, or rounding


def judge(audit: Audit, *, thorough: bool) -> tuple[Ruling, Ruling]:
    """Of the gradients, and of the steps. Without `thorough`, no further start settles a difference."""
    try:
        layouts = Layouts(audit)
    except OtherCopies as fault:
        return Ruling([fault.finding]), Ruling()
    replay = _settled(layouts, thorough=thorough)
    findings = [*replay.findings, *_uncleared(replay)]
    if not replay.first_wrong:
        findings += _clipping(layouts, replay)
    gradients = _gradients(layouts, replay)
    gradients.findings = [replace(found, indirect=True) for found in findings]
    steps = _steps(replay)
    _add_unstepped(audit, replay, steps)
    return gradients, steps


def _settled(layouts: Layouts, *, thorough: bool) -> SampledReplay:
    """The run that agrees, or else the one whose difference says most, with its finding."""
    audit, tried = layouts.audit, list[SampledReplay]()
    failures: list[NotJudged] = []
    for replay in layouts.attempts(failures):
        tried.append(replay)
        if not (pair := replay.first_wrong):
            replay.findings = list(_depends_on_the_split(layouts, tried))
            return replay
        # No way of dealing the rows makes copies differ.
        if layouts.is_placed_rightly(replay) and (found := by_copies(pair)):
            replay.findings = [located(found, pair)]
            return replay
        if not thorough:
            raise NotJudged("it differs from the second layout, which the finding above may explain")
        if pair.turn > 1:  # So this way of dealing is right.
            break
    if not tried:
        raise failures[0]
    best = min(tried, key=_distance)
    for sign in (1, -1):
        if (pair := best.first_wrong) and not _is_plain(audit, pair):
            layouts.add_twin(best, sign)
    if not best.quiet:
        raise NotJudged(best.why_not(best.pairs[0]), "Audit the trainer in float32.")
    if not (pair := best.first_wrong):
        best.findings = list(_depends_on_the_split(layouts, [*tried[: tried.index(best)], best]))
        return best
    if not layouts.is_placed_rightly(best):
        reason = (
            "the initial weights depend on the layout, and no guess at their split gave the same gradient"
        )
        raise NotJudged(reason, "Let both layouts load one checkpoint, or draw whole tensors from one seed.")
    padded = [key for key, tensor in best.match.tensors.items() if tensor.padding]
    if padded and not (pair.agrees_somewhere and max(pair.errors.values()) > PLAIN):
        reason = f"the gradients differ, perhaps since the layouts pad {listed(padded)} to different sizes"
        raise NotJudged(reason, "Pad to one size in both layouts, or mask the padding.")
    if pair.turn == 1 and not pair.agrees_somewhere and (why := _doubt(pair, failures)):
        raise why
    ours, theirs = pair.tables()
    factors = {key: ratio(ours[key], theirs[key]) / pair.loudness for key in pair.wrong}
    if twice := [key for key, factor in factors.items() if 0.5 < factor < 2]:
        reason = f"turning the loss down acts twice on {listed(twice)}"
        raise NotJudged(reason, "Pass a stage's gradient to backward, not a sum of products with it.")
    best.findings = [located(_explained(pair), pair)]
    return best


def _distance(replay: SampledReplay) -> tuple[int, int, float]:
    pair = replay.first_wrong or replay.pairs[0]
    return -pair.turn, -len(pair.proportional), round(pair.error, 3)


def _is_plain(audit: Audit, pair: SampledPair) -> bool:
    is_large = audit.floor < 1e-3 and max(pair.errors.values()) > PLAIN and pair.turn == 1
    return is_large or (pair.error > PLAIN and bool(explanations.by_one_factor(pair, [])))


def _doubt(pair: SampledPair, failures: list[NotJudged]) -> NotJudged | None:
    """Where no tensor agrees: what else than a fault may be the cause."""
    ours, theirs = pair.ours.ranks[0], pair.theirs.ranks[0]
    own = [one for rank in pair.ours.ranks for one in rank.micro_batches]
    if failures:  # The way of dealing that could not be tried may be the one that it needs.
        return failures[0]
    if ours.record.get("batch_statistics") or any(one.random for one in own):
        reason = "the model draws random numbers or normalises by the batch, which depends on the layout"
        return NotJudged(reason, "Switch that off for the audit.")
    given = {row for one in pair.their_micro_batches for row in one.first_rows}
    seen = 2 * len(given.intersection(ours.rows)) > min(len(given), len(set(ours.rows)))
    calls = [step.calls[0] for step in (ours, theirs) if step.calls and step.calls[0].count]
    are_rows_alike = len(calls) == 2 and len({(c.numbers // c.count, c.columns) for c in calls}) == 1
    if not seen and (are_rows_alike or not ours.batches):
        reason = "the second layout could not be given the inputs that the ranks gave the model"
        return NotJudged(reason, "Take the model's inputs from a DataLoader.")
    return None


def _explained(pair: SampledPair) -> Finding:
    if found := explanations.by_one_factor(pair, []):
        return found
    # Backward spreads an error to earlier layers, so the first that it reached comes first.
    order = [key for one in pair.their_micro_batches[:1] for key in one.own.table]
    keys = sorted(pair.wrong, key=lambda key: order.index(key) if key in order else len(order))
    ours, theirs = pair.tables()
    found_errors = errors(ours, theirs)
    if set(keys) <= pair.proportional:
        message = (
            f"{gradient_of(keys, len(ours))} {times(ratio(ours[keys[0]], theirs[keys[0]]))} that of the "
        )
        message += f"second layout{the_others(keys, len(ours), 'agree')}"
        advice = "Look at the ranks over which these gradients are summed, and at what divides them."
        return Finding(pair.update, "gradient", message, advice, keys)
    message = f"on the same rows and weights, {gradient_of(keys, len(found_errors))} "
    message += f"{percent(found_errors[keys[0]])} off that of the second layout"
    if _is_right_after_backward(pair, keys):
        message += ", though what backward made is right on average over the ranks"
        advice = "Look at the all-reduce or reduce-scatter, and at what copies gradients to the optimizer."
        return Finding(pair.update, "reduction", message, advice, keys)
    if pair.agrees_somewhere:
        message += the_others(keys, len(ours), "agree")
        advice = (
            f"Look after {listed(keys[:1])} for a collective or a stage that passes a wrong gradient back."
        )
    else:
        advice = (
            "Look at the forward pass and the loss, and at whether every micro-batch reaches the gradient."
        )
    return Finding(pair.update, "gradient", message, advice, keys)


def _is_right_after_backward(pair: SampledPair, keys: list[str]) -> bool:
    """Where every rank computes with whole tensors, as under ZeRO."""
    ours = mean_gradient([rank.micro_batches for rank in pair.ours.ranks], set(keys))
    theirs = mean_gradient([pair.their_micro_batches], set(keys))
    if not ours.keys() == theirs.keys() == set(keys):
        return False
    left = errors(ours, scaled(theirs, common_ratio(ours, theirs)))
    return all(left[key] <= pair.errors[key] / 2 for key in keys)


def _depends_on_the_split(layouts: Layouts, tried: list[SampledReplay]) -> Iterator[Finding]:
    """The last agrees. If all rows at once did not, the loss is no plain sum over rows."""
    *earlier, replay = tried
    if replay.dealing in ("whole", "own"):
        return
    pair = replay.pairs[0]
    every = [one for rank in pair.ours.ranks for one in rank.micro_batches if one.loss is not None]
    weights = [abs(one.term_weight) for one in every if one.term_weight and one.site == every[0].site]
    if len(weights) == len(every) and (found := explanations.by_given_weights(pair, weights)):
        yield found
        return
    at_once = next((one for one in earlier if one.dealing == "whole"), None)
    if at_once and layouts.audit.floor > 1e-3:  # In half precision, the difference may be rounding.
        layouts.add_twin(at_once, 1)
    whole = at_once.first_wrong if at_once else None
    rightly = pair.ours.ranks[0].record.get("batch_statistics") or any(one.random for one in every)
    # A sum grows with the rows, and so differs by one factor. Parts hide a wrong constant divisor, though.
    if whole and (found := explanations.by_one_factor(whole, [])):
        if pair.our_loss_is_a_mean or (len(pair.parts) > 1 and replay.has_the_same_batch):
            yield found
    elif whole and replay.dealing == "apart" and not rightly:
        ours, theirs = whole.tables()
        keys = whole.wrong
        message = f"{gradient_of(keys, len(ours))} {percent(errors(ours, theirs)[keys[0]])} off that of all "
        message += (
            "rows at once, though right for each micro-batch: the loss depends on how the rows are split"
        )
        advice = "A load-balancing loss does so rightly, and a mean of means over unequal counts wrongly."
        yield Finding(whole.update, "gradient", message, advice, keys, "load_balancing")


def _uncleared(replay: SampledReplay) -> Iterator[Finding]:
    """Both layouts would share this. What is left of a gradient that was turned up again dwarfs the next."""
    if len(replay.pairs) < 2:
        return
    match, (first, second) = replay.match, (pair.sides() for pair in replay.pairs[:2])
    keys = []
    for key, tensor in match.tensors.items():
        old, new = (match.pooled(tensor, sides.ours, sides.theirs)[0] for sides in (first, second))
        # By the norm: a tensor cut at odd places has only one sum, which behind a LayerNorm begins as 0.
        if new[0] > _JUMP * old[0] and distance(new, old * ratio(new, old)) < _LEFT_OVER * size(new):
            keys.append(key)
    if keys:
        message = f"{gradient_of(keys, len(match.tensors))} not cleared between updates"
        advice = "Call zero_grad once in every update."
        yield Finding(replay.pairs[1].update, "gradient", message, advice, keys, "kept_gradients")


def _clipping(layouts: Layouts, replay: SampledReplay) -> Iterator[Finding]:
    loud = next((pair for pair in replay.pairs if pair.loudness > 1 and not replay.why_not(pair)), None)
    natural = None if layouts.placement else layouts.natural_pair(replay)
    if loud and _clipped_apart(loud) and not (natural and _clipped_apart(natural)):
        layouts.add_twin(replay, 1)  # Two updates may have taken the layouts far apart.
        natural = layouts.natural_pair(replay) if _clipped_apart(loud) else natural
    if natural:
        natural.noise = replay.pairs[0].noise
    for pair in filter(None, (natural, loud)):
        if keys := _clipped_apart(pair):
            ours, theirs = pair.tables()
            when = "after clipping" if pair is natural else "with the loss turned up until it is clipped"
            message = (
                f"{when}, {gradient_of(keys, len(ours))} {times(ratio(ours[keys[0]], theirs[keys[0]]))} "
            )
            message += "that of the second layout; unclipped, they agree"
            advice = "Clip by the norm of the whole model's gradient, in which every weight counts once."
            yield located(Finding(pair.update, "clipping", message, advice, keys, "edited_gradients"), pair)
            return


def _clipped_apart(pair: SampledPair) -> list[str]:
    """A wrong norm is a plain factor, which the median shows far more finely than any one tensor."""
    ours, theirs = pair.tables()
    finest = pair.noise.floor / 2 if pair.turn == 1 else median(map(pair.tolerance, ours))
    if abs(common_ratio(ours, theirs) - 1) > max(finest, 2 * pair.noise.typical) and not pair.wrong:
        return list(ours)
    keys = worst(pair.used(ours, theirs))
    return keys if len(pair.proportional) > len(ours) / 2 else worst(pair.used(ours, theirs), 3)


def _gradients(layouts: Layouts, replay: SampledReplay) -> Ruling:
    ruling, compared = Ruling(), set[str]()
    for pair in replay.quiet:
        found = pair.errors
        compared |= {key for key, error in found.items() if pair.sees(key, error)}
        ruling.errors |= {(key, pair.update): (error, pair.tolerance(key)) for key, error in found.items()}
    if lacking := [key for key in replay.match.tensors if key not in compared]:
        reason = f"{gradient_of(lacking, 0)} not compared: rounding alone changes it too much"
        ruling.unjudged = NotJudged(reason, "Audit the trainer in float32.", lacking)
    elif why := _why_not_quiet(layouts, replay):
        ruling.unjudged = NotJudged(
            f"the gradient's size is not compared: {why}", "Audit it without clipping."
        )
    if not replay.quiet:
        return ruling
    tolerance = min(median(map(replay.quiet[0].tolerance, replay.match.tensors)), BLIND)
    other = "one process" if len(replay.reference.ranks) == 1 else "the second layout"
    ruling.compared = (
        f"in every shard and copy, the gradients of {len(compared)} tensors in "
        f"{spans('update', {pair.update for pair in replay.quiet})} are those of {other}, "
        f"to within {percent(tolerance)}"
    )
    if len(replay.quiet) < len(replay.pairs):
        ruling.compared += "; so they are when clipped"
    else:
        ruling.left_out.append("clipping where the first update needs none: the trainer made too few updates")
    if (last := replay.pairs[-1].update) < layouts.audit.main.updates:
        later = spans("update", range(last + 1, layouts.audit.main.updates + 1))
        ruling.left_out.append(f"comparing {later} with another run: two layouts drift apart")
    if layouts.placement:
        ruling.left_out.append("the initial weights: they depend on the layout, so both got new ones")
    if replay.dealing not in ("whole", "own"):
        ruling.left_out.append("all rows of an update at once: the micro-batches were compared one by one")
    return ruling


def _why_not_quiet(layouts: Layouts, replay: SampledReplay) -> str:
    """If the loss could not be turned down, what is turned up again is far larger than a clipped gradient."""
    if len(replay.pairs) < 3:
        return ""
    quiet, loud = (replay.pairs[at].tables()[1] for at in (0, 2))
    is_swamped = [
        key for key in quiet if size(quiet[key]) * replay.pairs[0].loudness > size(loud[key]) / 20 > 0
    ]
    if len(is_swamped) > len(quiet) / 4:
        return f"turning the loss down does not turn down the gradient of {listed(is_swamped)}"
    return ""


def _add_unstepped(audit: Audit, replay: SampledReplay, ruling: Ruling) -> None:
    """What neither layout's optimizers hold, or give a gradient, agrees for no good reason."""
    run, theirs = replay.reference, replay.match.theirs
    trainable = {own.name for part in theirs.inventories for own in part if own.trains}
    loose = sorted(name for name in trainable - set(theirs.names) if not name.endswith("_flat_param"))
    if keys := [key for key in loose if key in run.reached - audit.keys and run.tensors[key].training]:
        message = f"no optimizer steps {listed(keys)}, in spite of a gradient"
        advice = "Build the optimizer from all parameters, or set requires_grad=False."
        ruling.findings.append(Finding(1, "update", message, advice, keys, "frozen", alone=True))
    tables = [table for pair in replay.pairs for table in pair.tables()]
    idle = [key for key in replay.match.tensors if not any(own[key].any() for own in tables if key in own)]
    if idle := [key for key in loose if key not in keys] + idle:
        ruling.left_out.append(f"{listed(idle)}: trainable, but no optimizer got a gradient for them")


def _steps(replay: SampledReplay) -> Ruling:
    """The two optimizers' states agree only as long as all that they were given did."""
    ruling, compared, updates = Ruling(), set[str](), []
    for pair in replay.pairs:
        if replay.why_not(pair) or pair.wrong:
            break
        if finding := wrong_step(pair, "the second layout"):
            ruling.findings.append(finding)
            break
        ours, theirs = pair.measured("move")
        found = errors(ours, theirs)
        if any(one.any() for one in theirs.values()):
            compared |= {key for key in found if found[key] <= BLIND / 2 or pair.step_tolerance(key) <= BLIND}
            updates.append(pair.update)
    if compared:
        ruling.compared = (
            f"{len(compared)} tensors move in {spans('update', updates)} as in the second layout"
        )
    if (lacking := [key for key in replay.match.tensors if key not in compared]) and not ruling.findings:
        why = "the two optimizers got other gradients" if replay.pairs[0].wrong else "nothing moved"
        reason = f"the step of {listed(lacking)} is not compared: {why}"
        ruling.unjudged = NotJudged(reason, "Shorten the warm-up.", lacking)
    return ruling
