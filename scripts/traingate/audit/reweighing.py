"""Whether the reference's gradient is a sum of the ranks' micro-batches, only with other weights."""

from statistics import median

from traingate.audit.balance import mean_gradient
from traingate.audit.findings import Finding, percent
from traingate.audit.fingerprints import added, best_weights, common_ratio, errors, scaled
from traingate.audit.pairs import Pair

_EXPLAINED = 0.2  # of the difference may be left, since other terms of the loss may be weighed rightly


def finding(pair: Pair) -> Finding | None:
    if not pair.balance or not pair.as_many_rows:
        return None
    passes, (ours, theirs) = pair.balance.passes, pair.tables()
    parts = [
        mean_gradient([[one] for one in together], pair.keys)
        for team in pair.teams
        for together in zip(*(passes[rank] for rank in team), strict=False)
    ]
    weights = best_weights(theirs, parts)
    rest = errors(added(scaled(part, weight) for part, weight in zip(parts, weights, strict=True)), theirs)
    before = errors(ours, scaled(theirs, common_ratio(ours, theirs)))
    if not (median(rest.values()) <= _EXPLAINED * median(before.values()) and min(weights) > 0):
        return None
    if median(pair.used(ours, theirs).values()) <= 1:
        return None
    given = [pair.balance.factor / len(pair.teams) / weight for weight in weights]
    if max(given) / min(given) - 1 < pair.noise.floor:
        return None
    count, off = len(passes[0]), median(errors(ours, theirs).values())
    what = "the ranks' batches" if count == 1 else "the accumulated micro-batches"
    message = (
        f"the gradient is {percent(off)} off that of one process on the same rows: "
        f"{what} count {min(given):.2f} to {max(given):.2f} times as much as they should"
    )
    advice = (
        "This is what a mean of means gives. Sum the loss, and divide by the count of rows or tokens "
        "in the whole update, over all ranks and micro-batches."
    )
    return Finding(pair.ours.update, "gradient", message, advice, list(ours), "mean_of_means")
