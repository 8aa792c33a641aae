"""An update of the ranks beside the same one of a layout that holds other tensors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, listed, name_of, percent, spans, worst_first
from traingate.audit.fingerprints import Table, distance, errors, ratio, size, sizes
from traingate.audit.noise import PER_DRIFT, Noise
from traingate.audit.pairs import Pair, PairOfTables, played
from traingate.audit.run import Quantity, Run
from traingate.audit.sharded.matching import BothLayouts, Matching
from traingate.audit.sharded.samples import Measured

_STEP = 0.05  # of a move, by which it may always be off
_IN_HALF = 2.5  # times the floor: each shard's products are rounded before they are summed


@dataclass(kw_only=True, eq=False)
class SampledTables(PairOfTables):
    """Its gradient is the one that the optimizers got."""

    match: Matching
    turn: int
    noise: Noise
    _tables: dict[Measured, tuple[Table, Table]] = field(default_factory=dict)

    def sides(self, what: Measured = "gradient") -> BothLayouts:
        return self.match.sides(what, self.turn)

    def measured(self, what: Measured) -> tuple[Table, Table]:
        if what not in self._tables:
            self._tables[what] = self.sides(what).tables()
        return self._tables[what]

    def tables(self, quantity: Quantity = "reduced") -> tuple[Table, Table]:
        return self.measured("weights" if quantity == "before" else "gradient")

    def tolerance(self, key: str) -> float:
        least = self.noise.floor * (_IN_HALF if self.noise.floor > 1e-3 else 1) * math.sqrt(self.turn)
        return max(least, self.noise.tolerance(key), self._for_drift)

    def step_tolerance(self, key: str) -> float:
        return _STEP + 2 * self.tolerance(key)

    @cached_property
    def _for_drift(self) -> float:
        return PER_DRIFT * median(self.drift.values()) if self.turn > 1 else 0.0

    @property
    def agrees_somewhere(self) -> bool:
        """Whether any tensor's gradient is right but for a factor. Then rows and weights were the same."""
        return bool(self.proportional)

    @property
    def proportional(self) -> set[str]:
        ours, theirs = self.tables()
        scale = sizes(theirs)
        factors = {key: ratio(ours[key], one) for key, one in theirs.items() if size(one) >= scale[key]}
        return {
            key
            for key, factor in factors.items()
            if factor and distance(ours[key] / factor, theirs[key]) <= self.tolerance(key) * scale[key]
        }

    def ranks_off(self, key: str, what: Measured = "gradient", tolerance: float = 0.0) -> dict[int, str]:
        """Those whose piece of this tensor is wrong, with its name there; else all that hold it."""
        limit = (tolerance or self.tolerance(key)) * sizes(self.measured(what)[1])[key]
        holdings = self.sides(what).holdings(key)
        off = {one.rank: one.name for one in holdings if not _rms(one.ours - one.theirs) <= limit}
        run = self.match.ours
        return off or {int(run.rank[piece]): run.names[piece] for piece in self.match.tensors[key].ours}


@dataclass(kw_only=True, eq=False)
class SampledPair(SampledTables, Pair):
    loudness: float  # The gradient is unclipped only if the loss was turned down.


def sampled_pairs(audit: Audit, recorded: Run, reference: Run, match: Matching) -> Iterator[SampledPair]:
    theirs, sound = played(reference), {*recorded.sound_steps, *reference.sound_steps}
    firsts = {record["turn"]: record for record in reversed(recorded.ranks[0].records.get("samples", []))}
    for turn in range(1, min(match.ours.turns, match.theirs.turns) + 1):
        index = firsts[turn]["steps"]
        parts = [step for step in theirs.get(index, []) if not step.ranks[0].record.get("follows")]
        if index >= len(recorded.steps) or not parts or not {recorded.steps[index], parts[-1]} <= sound:
            return
        ours, keys, noise = recorded.steps[index], set(match.tensors), Noise(audit.floor)
        loudness = firsts[turn]["loudness"]
        pair = SampledPair(
            index,
            ours,
            parts,
            keys,
            audit.layout.teams,
            None,
            noise=noise,
            match=match,
            turn=turn,
            loudness=loudness,
        )
        if unfit := next(filter(None, (s.record.get("unfit") for s in [*ours.ranks, *parts[-1].ranks])), ""):
            pair.unfair = f"its rows cannot be played again, since {unfit}"
        yield pair


def by_copies(pair: SampledTables) -> Finding | None:
    """Pieces that hold the same weights, where the second layout has one gradient for them, get several."""
    match, sides = pair.match, pair.sides()
    weights, others = (run.measure("weights", None).folds for run in (match.ours, match.theirs))
    scale = sizes(pair.tables()[1])
    apart: dict[str, list[int]] = {}
    for key in pair.wrong:
        tensor, limit = match.tensors[key], pair.tolerance(key) * scale[key]
        if _spread(sides.theirs.folds[tensor.theirs], others[tensor.theirs]) > limit:
            continue  # Experts that begin alike.
        is_known = tensor.alike or len(tensor.mine)  # Shards of a constant look like copies.
        if is_known and _spread(sides.ours.folds[tensor.ours], weights[tensor.ours]) > limit:
            apart[key] = tensor.ours.tolist()
    if not apart:
        return None
    key, pieces = next(iter(apart.items()))
    copies = len(pieces) // len(np.unique(weights[pieces], axis=0))
    mean, right = match.pooled(match.tensors[key], sides.ours, sides.theirs, norms=False)
    limit = pair.tolerance(key) * scale[key]
    wholes = {"sum": mean * copies, "mean": mean}
    whole = next((name for name, one in wholes.items() if _rms(one - right) <= limit), "")
    ranks = sorted(set(match.ours.rank[pieces].tolist()))
    message = f"the {copies} copies of {listed([key])}, on {held_by(match, ranks)}, get different gradients"
    if 2 * len(off := pair.ranks_off(key)) < len(ranks):
        ranks = sorted(off)
        message += f"; it is wrong on {spans('rank', ranks)}"
    elif whole:
        message += f"; their {whole} is right"
    message += f"; so do those of {listed(list(apart)[1:])}" if len(apart) > 1 else ""
    advice = "Before the step, all-reduce the gradient among all ranks that hold a copy."
    return Finding(pair.update, "reduction", message, advice, list(apart), ranks=ranks)


def wrong_step(pair: SampledTables, other: str) -> Finding | None:
    """Where the gradients agree."""
    found = errors(*pair.measured("move"))
    if not (keys := worst_first({key: error / pair.step_tolerance(key) for key, error in found.items()})):
        return None
    off = percent(found[keys[0]])
    message = f"{listed(keys)} made a step that is {off} off that of {other}, on the same gradient"
    advice = "Look at the rate, decay and state of each rank's optimizer."
    finding = Finding(pair.update, "update", message, advice, keys, "local_steps")
    return located(finding, pair, "move", pair.step_tolerance(keys[0]))


def _spread(gradients: np.ndarray, weights: np.ndarray) -> float:
    """How far a piece's gradient is at most from that of the first piece with the same weights."""
    _, first, which = np.unique(weights, axis=0, return_index=True, return_inverse=True)
    return float(np.linalg.norm((gradients - gradients[first[which.ravel()]])[:, 1:], axis=1).max())


def _rms(values: np.ndarray) -> float:
    return math.sqrt(float(values @ values) / len(values))


def stages_of(match: Matching) -> list[int]:
    """By rank. Two stages share at most a tied tensor or two."""
    held: dict[int, set[str]] = {part: set() for part in match.ours.part}
    for name, tensor in match.tensors.items():
        for rank in np.unique(match.ours.rank[tensor.ours]):
            held[match.ours.part[rank]].add(name)
    if len({frozenset(p.name for p in own) for own in match.ours.inventories}) == 1:
        return [0] * len(match.ours.part)
    stages: list[set[str]] = []
    numbers = {}
    for part, names in held.items():
        same = (
            n for n, other in enumerate(stages) if len(names & other) > min(len(names), len(other), 6) / 3
        )
        numbers[part] = next(same, len(stages))
        stages += [names] * (numbers[part] == len(stages))
    return [numbers[part] for part in match.ours.part]


def held_by(match: Matching, ranks: list[int]) -> str:
    stages = stages_of(match)
    own = spans("rank", ranks)
    return f"{spans('stage', {stages[rank] for rank in ranks})} ({own})" if any(stages) else own


def located(
    found: Finding, pair: SampledTables, what: Measured = "gradient", tolerance: float = 0.0
) -> Finding:
    """With the stage, shard and ranks of its first tensor."""
    match = pair.match
    found.stages = stages_of(match)
    if found.ranks or not found.tensors or found.tensors[0] not in pair.measured(what)[1]:
        return found
    key = found.tensors[0]
    off, tensor = pair.ranks_off(key, what, tolerance), match.tensors[key]
    if len(found.tensors) == len(pair.measured(what)[1]) and len(off) == len(
        set(match.ours.rank[tensor.ours])
    ):
        return found
    found.ranks = sorted(off)
    is_cut = match.ours.sizes[tensor.ours].max() < match.theirs.sizes[tensor.theirs].max()
    where = f"{'in its shards ' * bool(is_cut)}on {held_by(match, found.ranks)}"
    found.message += f"; {name_of(key)} is wrong {where}"
    if (name := name_of(off[found.ranks[0]])) != name_of(key):
        found.message += f", where it is called {name}"
    return found
