"""Whether a resumed run begins with the weights and optimizer state with which the run before ended."""

from dataclasses import dataclass

from traingate.audit.fingerprints import Table
from traingate.audit.run import RankTable, Run, whole
from traingate.checks.outcome import Missing
from traingate.checks.traces.divergence import named, unequal_weights

Sides = tuple[list[RankTable], list[RankTable]]  # by rank: as restored, and as saved


@dataclass
class Loss:
    update: int
    words: str
    tensors: list[str]


def not_restored(run: Run, before: Run, update: int) -> dict[str, Loss]:
    dtypes = {key: tensor.dtype for key, tensor in run.tensors.items()}
    lost: dict[str, Loss] = {}
    weights = (
        [rank.initial for rank in run.ranks],
        [rank.tables["weights"] for rank in before.steps[-1].ranks],
    )
    if not run.initial.keys() & whole(weights[1]).keys():
        raise Missing("the resumed run trains none of the tensors that were saved")
    for where, found, saved in _paired(weights):
        shared = {key: one for key, one in saved.items() if key in found}
        if keys := unequal_weights({key: found[key] for key in shared}, shared, dtypes):
            words = f"{named(keys, len(shared))} had other values when saved{where}"
            lost.setdefault("weights", Loss(update, words, keys))
    latest = {step.optimizer: step for step in before.steps}.values()
    for step in (step for step in run.steps if step.update == 1):
        held = step.ranks[0].settings.keys()
        earlier = next((one for one in latest if one.ranks[0].settings.keys() == held), before.steps[-1])
        states = (
            [rank.tables["restored"] for rank in step.ranks],
            [rank.tables["state"] for rank in earlier.ranks],
        )
        for where, found, saved in _paired(states):
            types = {key: dtypes.get(_tensor(key), "") for key in saved}
            if keys := unequal_weights({key: found[key] for key in saved if key in found}, saved, types):
                words = f"{named(keys, len(saved))} of the optimizer had other values when saved"
                words = words if found else "the optimizer starts with no state"
                lost.setdefault(
                    "moments", Loss(update, words + where, list(dict.fromkeys(map(_tensor, keys))))
                )
    return lost


def _paired(sides: Sides) -> list[tuple[str, Table, Table]]:
    """The whole, and then rank by rank where the ranks are as many, since only some may have lost it."""
    pairs = [("", whole(sides[0]), whole(sides[1]))]
    if len(sides[0]) == len(sides[1]):
        pairs += [(f" on rank {n}", a.table, b.table) for n, (a, b) in enumerate(zip(*sides, strict=True))]
    return pairs


def _tensor(state: str) -> str:
    return state.rpartition("/")[0]
