"""Given the same gradient, the ranks step their schedule and move their weights as one process does."""

from collections.abc import Iterator

from traingate.audit.findings import Finding, listed, times, worst_first
from traingate.audit.fingerprints import distance, ratio, size
from traingate.audit.noise import MARGIN
from traingate.audit.pairs import Pair
from traingate.audit.rules.replicas import differences
from traingate.audit.subject import Subject

PASSED = "the schedule and the optimizer do what they do in one process"
_OF_THE_MOVE, _OF_THE_WEIGHT = 0.1, 1e-5


def reason_to_skip(subject: Subject) -> str | None:
    return None if subject.compared and subject.ranks > 1 else ""


def findings(subject: Subject) -> Iterator[Finding]:
    yield from _schedule(subject)
    if subject.main.precision == "float32":  # In half precision, Adam's first moves are mostly noise.
        yield from _moves(subject)


def _schedule(subject: Subject) -> Iterator[Finding]:
    """A schedule may rightly follow the epoch's length or the batch's size, so only its count is judged."""
    hurried, factors = False, set()
    for pair in subject.pairs:
        ours, theirs = (step.ranks[0].record.get("scheduled", 0) for step in (pair.ours, pair.theirs))
        hurried |= bool(theirs) and ours == theirs * subject.ranks
        rates = [(rate, pair.theirs.rates.get(key)) for key, rate in pair.ours.rates.items()]
        factors |= {round(rate / other, 4) for rate, other in rates if other}
        if hurried and len(factors) > 1:
            message = f"the schedule is stepped {subject.ranks} times in each update, and once in one process"
            yield Finding(pair.ours.update, "update", message, "Step it once.", [], "schedule")
            return
    if len(factors) == 1 and factors != {1} and not subject.allows("schedule"):
        subject.warnings.append(f"the learning rate is {times(factors.pop())} that of one process")


def _moves(subject: Subject) -> Iterator[Finding]:
    assert subject.recorded
    for index, pair in enumerate(subject.pairs):
        # The two optimizers' states agree only as long as all that they were given did.
        if pair.index != index or not _was_given_the_same(pair) or not subject.twin:
            return
        if index >= len(subject.twin.steps):
            return
        before = subject.recorded.steps[index - 1].whole("weights") if index else subject.recorded.initial
        ours, theirs, shaken = (
            s.whole("weights") for s in (pair.ours, pair.theirs, subject.twin.steps[index])
        )
        used = {}
        for key in pair.keys & before.keys() & ours.keys() & theirs.keys() & shaken.keys():
            move, noise = distance(theirs[key], before[key]), distance(shaken[key], theirs[key])
            tolerance = max(
                _OF_THE_MOVE * move, 2 * MARGIN * noise, _OF_THE_WEIGHT * size(before[key]), 1e-30
            )
            used[key] = distance(ours[key], theirs[key]) / tolerance
        if keys := worst_first(used):
            factor = ratio(ours[keys[0]] - before[keys[0]], theirs[keys[0]] - before[keys[0]])
            message = f"{listed(keys)} moved {times(factor)} as far as in one process, on the same gradient"
            advice = "Look at how the optimizer is sharded, and at code that changes weights after its step."
            yield Finding(pair.ours.update, "update", message, advice, keys, "local_steps")


def _was_given_the_same(pair: Pair) -> bool:
    ours = {key: own for rank in pair.ours.ranks for key, own in rank.settings.items()}
    agrees = not worst_first(pair.used(*pair.tables(after_clipping=True)))
    copies = differences([rank.tables["applied"] for rank in pair.ours.ranks])
    agrees = agrees and max(copies.values(), default=0) < pair.noise.floor
    same_state = pair.ours.ranks[0].counted == pair.theirs.ranks[0].counted
    return agrees and same_state and ours == pair.theirs.ranks[0].settings
