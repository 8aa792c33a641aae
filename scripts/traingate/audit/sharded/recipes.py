"""Where each rank's tensors lie in the other layout's, if the initial weights depend on the layout.

Content cannot say, so names and shapes must. Layers and experts are numbered on from rank to rank, and shards
lie end to end along the axis on which they are shorter. How a fused matrix is cut can only be guessed. From a
recipe the probe draws a shard's weights anew, so that both layouts begin with the same.
"""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from traingate.audit.sharded.samples import Parameter, SampledRun, kind_of

_MOST_GUESSES = 6
_PADDING = 0.5  # of a tensor, by which its shards together may be longer
Cuts = dict[str, tuple[int, ...]]  # by the kind of module: the parts of which each of its shards is fused


class Unplaced(Exception):
    """The two layouts' tensors of one kind do not add up to the same."""

    def __init__(self, name: str, surplus_on: list[int]) -> None:
        self.name = name
        self.surplus_on = surplus_on  # ranks that hold it whole, each with other weights


@dataclass
class _Held:
    """A tensor, and the ranks that hold copies of it."""

    parameter: Parameter
    places: list[tuple[int, str]] = field(default_factory=list)  # each a rank, and its name there


@dataclass
class _Whole:
    coarse: _Held
    shards: list[_Held]  # of the other layout, in order
    axis: int
    ours_is_fine: bool


class ShardPlacement:
    def __init__(self, ours: SampledRun, theirs: SampledRun, unlike: list[str]) -> None:
        self.runs = ours, theirs
        self.wholes: list[_Whole] = []
        self.by_name = True  # whether nothing had to be assumed
        self.unplaced: list[Unplaced] = []
        kinds = [_by_kind(run) for run in self.runs]
        for kind in dict.fromkeys(map(kind_of, unlike)):
            both = [own.get(kind, []) for own in kinds]
            if all(both) and any(parameter.spread for own in both for _, parameter in own):
                try:
                    self.wholes += self._place(*both)
                except Unplaced as unplaced:
                    self.unplaced.append(unplaced)

    def _place(self, ours: list[tuple[int, Parameter]], theirs: list[tuple[int, Parameter]]) -> list[_Whole]:
        """Equal weights are copies as a rule. But stages or shards that share a seed draw the same, too."""
        for slack, senses in itertools.product((0, _PADDING), itertools.product(*map(_senses, self.runs))):
            both = [_distinct(own, sense) for own, sense in zip((ours, theirs), senses, strict=True)]
            ours_is_fine = len(both[0]) >= len(both[1])
            fine, coarse = both if ours_is_fine else reversed(both)
            if wholes := _joined(fine, coarse, ours_is_fine, slack):
                self.by_name &= all(
                    [shard.parameter.name for shard in whole.shards] == [whole.coarse.parameter.name]
                    for whole in wholes
                )
                return wholes
        first = ours[0][1]
        namesakes = {p.content: rank for rank, p in reversed(ours) if p.name == first.name}
        alike = {(p.name, p.shape) for _, p in ours} == {(p.name, p.shape) for _, p in theirs}
        raise Unplaced(first.name, sorted(namesakes.values()) if alike else [])

    def guesses(self) -> list[Cuts]:
        """The likeliest first. A fused matrix is wider than the one that takes its output."""
        split = {w.shards[0].parameter.name: w for w in self.wholes if len(w.shards) > 1}
        run = self.runs[0] if all(whole.ours_is_fine for whole in split.values()) else self.runs[1]
        choices: dict[str, list[tuple[int, ...]]] = {}
        for inventory in run.inventories:
            matrices = [p for p in inventory if p.name in split and len(p.shape) > 1]
            for at, own in enumerate(matrices):
                axis = split[own.name].axis
                beside = (
                    p for p in [*matrices[at + 1 : at + 2], *matrices[:at][-1:]] if _layer(p) == _layer(own)
                )
                taker = next((p for p in beside if split[p.name].axis != axis), None)
                if taker and (cuts := _cuts(own.shape[axis], taker.shape[split[taker.name].axis])):
                    choices[_module(own.name)] = [*cuts, (own.shape[axis],)]
        every = itertools.islice(itertools.product(*choices.values()), 4096)
        likeliest = sorted(every, key=lambda cuts: sum(len(one) == 1 for one in cuts))[:_MOST_GUESSES]
        return [dict(zip(choices, cuts, strict=True)) for cuts in likeliest]

    def recipes(self, cuts: Cuts) -> tuple[str, str]:
        """For each layout. The guess is all on the coarser side, so the finer one serves every guess."""
        found: list[list[dict[str, Any]]] = [[{} for _ in run.part] for run in self.runs]
        for number, whole in enumerate(self.wholes):
            fine, coarse = found if whole.ours_is_fine else reversed(found)
            own = whole.coarse.parameter
            shape, length = list(own.shape or (1,)), (whole.shards[0].parameter.shape or (1,))[whole.axis]
            shape[whole.axis] = length * len(whole.shards)
            spread = max(held.parameter.spread for held in (whole.coarse, *whole.shards))
            mean = float(f"{own.mean:.2g}") if abs(own.mean) > spread / 2 else 0
            common = [number + 1, mean, float(f"{spread:.1g}"), shape, whole.axis]
            starts = range(0, shape[whole.axis], length)
            for start, shard in zip(starts, whole.shards, strict=True):
                for rank, name in shard.places:
                    fine[rank][name] = [*common, [[start, length]]]
            parts = cuts.get(_module(whole.shards[0].parameter.name), ())
            parts = parts if sum(parts) == length else (length,)
            offsets = itertools.accumulate(parts, initial=0)
            stretches = [
                [start + at, part] for at, part in zip(offsets, parts, strict=False) for start in starts
            ]
            for rank, name in whole.coarse.places:
                coarse[rank][name] = [*common, stretches]
        for run, ranks in zip(self.runs, found, strict=True):
            _follow_ties(run, ranks)
        return _packed(found[0]), _packed(found[1])


def _packed(ranks: list[dict[str, Any]]) -> str:
    """As JSON, in which ranks with the same recipes share them."""
    parts: dict[str, int] = {}
    numbers = [parts.setdefault(json.dumps(own), len(parts)) for own in ranks]
    return json.dumps({"ranks": numbers, "parts": list(map(json.loads, parts))})


def _by_kind(run: SampledRun) -> dict[str, list[tuple[int, Parameter]]]:
    kinds = defaultdict(list)
    named = [[(kind_of(parameter.name), parameter) for parameter in own] for own in run.inventories]
    for rank, part in enumerate(run.part):
        for kind, parameter in named[part]:
            kinds[kind].append((rank, parameter))
    return kinds


def _senses(run: SampledRun) -> Iterator[Callable[[int, Parameter], Hashable]]:
    """Ways to say which tensors are the same one."""
    yield lambda rank, p: (p.name, p.content)
    yield lambda rank, p: (p.name, run.part[rank] if p.mesh is None else p.mesh)
    yield lambda rank, p: (p.name, rank)


def _distinct(held: list[tuple[int, Parameter]], sense: Callable[[int, Parameter], Hashable]) -> list[_Held]:
    found: dict[Hashable, _Held] = {}
    for rank, parameter in held:
        found.setdefault(sense(rank, parameter), _Held(parameter)).places.append((rank, parameter.name))
    return list(found.values())


def _joined(fine: list[_Held], coarse: list[_Held], ours_is_fine: bool, slack: float) -> list[_Whole]:
    count, rest = divmod(len(fine), len(coarse))
    by_name = defaultdict(list)
    for held in fine:
        by_name[held.parameter.name].append(held)
    if rest or any(len(own) % count for own in by_name.values()):
        return []
    groups = [own[at : at + count] for own in by_name.values() for at in range(0, len(own), count)]
    order = _order([group[0] for group in groups], coarse)
    groups.sort(key=lambda group: order(group[0]))
    wholes = []
    for shards, whole in zip(groups, sorted(coarse, key=order), strict=True):
        shapes, shape = {shard.parameter.shape for shard in shards}, whole.parameter.shape or (1,)
        own = shapes.pop() or (1,)
        axes = [
            axis
            for axis in range(len(own) * (len(own) == len(shape)))
            if (*own[:axis], shape[axis], *own[axis + 1 :]) == shape
            and 0 <= own[axis] * count - shape[axis] <= slack * shape[axis]
        ]
        if shapes or not axes:
            return []
        wholes.append(_Whole(whole, shards, axes[0], ours_is_fine))
    return wholes


def _order(first: list[_Held], second: list[_Held]) -> Callable[[_Held], tuple[int, ...]]:
    """By the numbers in the names. The first that ranks count from 0 again goes by chunk and rank."""

    def numbers(held: _Held) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", held.parameter.name.partition("#")[0])))

    counts = [
        [Counter(column) for column in zip(*map(numbers, own), strict=False)] for own in (first, second)
    ]
    local = next((at for at, (a, b) in enumerate(zip(*counts, strict=False)) if a != b), len(counts[0]))

    def order(held: _Held) -> tuple[int, ...]:
        own, chunk = numbers(held), int(held.parameter.name.partition("#")[2] or 1)
        return (*own[:local], chunk, held.places[0][0], *own[local:])

    return order


def _layer(parameter: Parameter) -> list[str]:
    return re.findall(r"^.*\.\d+\.", parameter.name)


def _module(name: str) -> str:
    kind = kind_of(name)
    return re.sub(r"[._]?(weight|bias)$", "", kind)


def _cuts(width: int, taken: int) -> list[tuple[int, ...]]:
    """A gate and its values, or queries, keys and values, of which the last two may be fewer.

    >>> _cuts(48, 16), _cuts(32, 16), _cuts(16, 16)
    ([(16, 16, 16)], [(16, 16), (16, 8, 8)], [])
    """
    each, odd = divmod(width - taken, 2)
    attention = [(taken, each, each)] if each > 0 and not odd and taken % each == 0 else []
    return [(taken, taken), *attention] if width == 2 * taken else list(attention)


def _follow_ties(run: SampledRun, ranks: list[dict[str, Any]]) -> None:
    """A tensor that only one layout has, such as the last stage's copy of the embedding, follows its like."""
    held = [(ranks[rank], p) for rank, part in enumerate(run.part) for p in run.inventories[part]]
    by_content = {p.content: own[p.name] for own, p in held if p.content and p.name in own}
    for own, parameter in held:
        if parameter.content in by_content:
            own.setdefault(parameter.name, by_content[parameter.content])
