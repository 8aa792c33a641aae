"""Two layouts' samples side by side: which pieces make up one tensor, and its numbers in both as Tables.

Content decides, so no framework need be known. A piece belongs to the tensor that has its addresses.
One that has none, such as a bias of zeros, is renamed as its nearest neighbour among the modules was. Every
copy must have the other layout's gradient, so copies need not be told from shards.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traingate.audit.findings import NotJudged, listed
from traingate.audit.fingerprints import Table
from traingate.audit.sharded.samples import (
    FOLDS,
    Floats,
    Integers,
    Measure,
    Measured,
    SampledRun,
    kind_of,
    ranges,
)

_SHARED = 3  # addresses that show two tensors to hold the same weights
_SURELY_FOUND = 12  # of so many addresses that could be found, one is
_SAME_WEIGHTS = 0.01  # leaves room for a master copy made before or after rounding to bfloat16
_PADDED = 0.7  # of a tensor's addresses are found in its padded like; those that span a cut are not
_FEW = 4  # samples' worth of doubt, so that a piece with one or two raises no alarm

Path = tuple[str, ...]


@dataclass
class MatchedTensor:
    """Of the reference. Several that begin with the same weights count as one."""

    name: str
    ours: Integers  # pieces
    theirs: Integers
    mine: Integers  # samples that were found, and where
    other: Integers
    modulus: int  # down to which folds mean the same in every piece
    alike: bool  # all pieces have one shape, and each is the whole of it
    padding: tuple[int, int] | None = None  # if the layouts pad it to different sizes: the copies in each


@dataclass
class Holding:
    """How one rank's piece compares."""

    rank: int
    name: str  # on that rank
    ours: Floats  # scaled so that their root mean square stands for the whole tensor's norm
    theirs: Floats


class Matching:
    def __init__(self, ours: SampledRun, theirs: SampledRun) -> None:
        self.ours, self.theirs = ours, theirs
        self._merged = {name: name for name in theirs.names}
        self._merge_copies()
        mine, other = self._join()
        names = self._by_content(mine, other)
        self._found = set(names)
        names |= self._by_neighbours(names)
        pieces: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for piece, name in enumerate(theirs.names):
            pieces[self._root(name)][1].append(piece)
        for piece, name in sorted(names.items()):
            pieces[self._root(name)][0].append(piece)
        self.strays = sorted({name for piece, name in enumerate(ours.names) if piece not in names})
        self.absent = [name for name, (own, _) in pieces.items() if not own]  # of the reference's
        self.tensors = self._tensors({k: both for k, both in pieces.items() if both[0]}, mine, other)

    def _root(self, name: str) -> str:
        while self._merged[name] != name:
            name = self._merged[name]
        return name

    def _merge(self, first: str, second: str) -> None:
        self._merged[self._root(second)] = self._root(first)

    def _merge_copies(self) -> None:
        """Tied tensors on two stages of the reference, or experts made from one."""
        theirs = self.theirs
        order = np.argsort(theirs.addresses, kind="stable")
        again = np.flatnonzero(np.diff(theirs.addresses[order]) == 0)
        pairs = np.stack([theirs.piece[order[again]], theirs.piece[order[again + 1]]], 1)
        for (first, second), count in zip(*np.unique(pairs, axis=0, return_counts=True), strict=True):
            if count >= _SHARED:
                self._merge(theirs.names[first], theirs.names[second])

    def _join(self) -> tuple[Integers, Integers]:
        """Where an address occurs several times, the element whose gradients are nearest."""
        theirs = self.theirs.measure("gradient", None).samples
        order = np.lexsort((theirs, self.theirs.addresses))
        new = (np.diff(self.theirs.addresses[order]) != 0) | (np.diff(theirs[order]) != 0)
        order = order[np.append(True, new)[: len(order)]]
        known, sought = self.theirs.addresses[order], self.ours.addresses
        first = np.searchsorted(known, sought)
        counts = np.searchsorted(known, sought, "right") - first
        mine, other = np.repeat(np.arange(len(sought)), counts), order[ranges(first, counts)]
        if counts.max(initial=0) <= 1:
            return mine, other
        # One partner serves a whole piece, so that no element finds its like by chance.
        couple = self.ours.piece[mine] * len(self.theirs.names) + self.theirs.piece[other]
        couple = np.unique(couple, return_inverse=True)[1]
        off, size = np.zeros((2, couple.max() + 1))
        for turn in range(1, min(self.ours.turns, self.theirs.turns) + 1):
            ours, theirs = (run.measure("gradient", turn).samples for run in (self.ours, self.theirs))
            off += np.bincount(couple, (ours[mine] - theirs[other]) ** 2)
            size += np.bincount(couple, ours[mine] ** 2 + theirs[other] ** 2)
        best = np.lexsort(((off / np.maximum(size, 1e-300))[couple], mine))
        best = best[np.append(True, np.diff(mine[best]) != 0)]
        return mine[best], other[best]

    def _by_content(self, mine: Integers, other: Integers) -> dict[int, str]:
        width = len(self.theirs.names)
        couples, counts = np.unique(
            self.ours.piece[mine] * width + self.theirs.piece[other], return_counts=True
        )
        voted = couples[np.argsort(counts, kind="stable")].tolist()
        return {couple // width: self.theirs.names[couple % width] for couple in voted}

    def _by_neighbours(self, placed: dict[int, str]) -> dict[int, str]:
        members = defaultdict(list)
        for name in self._merged:
            members[self._root(name)].append(_path(name))
        known = {_path(name): name for name in self._merged}
        parts = [self.ours.part[rank] for rank in self.ours.rank]
        anchors: dict[tuple[int, Path], list[tuple[Path, list[Path]]]] = defaultdict(list)
        for part, name, partner in sorted({(parts[p], self.ours.names[p], to) for p, to in placed.items()}):
            path = _path(name)
            for length in range(len(path)):
                anchors[part, path[:length]].append((path, members[self._root(partner)]))

        def renamed(part: int, name: str) -> str | None:
            path = _path(name)
            for length in reversed(range(len(path))):
                for anchor, partners in sorted(
                    anchors.get((part, path[:length]), []), key=_near(path, length)
                ):
                    moved = (_moved(path, length, anchor, partner) for partner in partners)
                    if found := [known[one] for one in moved if one in known]:
                        for more in found:
                            self._merge(found[0], more)
                        return found[0]
            return known.get(path)

        left = [
            (piece, (parts[piece], name)) for piece, name in enumerate(self.ours.names) if piece not in placed
        ]
        names = {key: renamed(*key) for key in dict.fromkeys(key for _, key in left)}
        return {piece: new for piece, key in left if (new := names[key])}

    def _tensors(
        self, pieces: dict[str, tuple[list[int], list[int]]], mine: Integers, other: Integers
    ) -> dict[str, MatchedTensor]:
        ours, theirs = np.full(len(self.ours.names), -1), np.full(len(self.theirs.names), -2)
        for number, (own, others) in enumerate(pieces.values()):
            ours[own], theirs[others] = number, number
        numbers = ours[self.ours.piece[mine]]
        kept = np.flatnonzero(numbers == theirs[self.theirs.piece[other]])
        kept = kept[np.argsort(numbers[kept], kind="stable")]
        edges = np.searchsorted(numbers[kept], np.arange(len(pieces) + 1))
        tensors = {}
        for number, (name, (own, others)) in enumerate(pieces.items()):
            shapes = {self.ours.shapes[p] for p in own} | {self.theirs.shapes[p] for p in others}
            sizes = {*self.ours.sizes[own].tolist(), *self.theirs.sizes[others].tolist()}
            alike = len(shapes) == 1 and sizes == {math.prod(next(iter(shapes)))}
            found = kept[edges[number] : edges[number + 1]]
            both = np.array(own), np.array(others)
            tensors[name] = MatchedTensor(name, *both, mine[found], other[found], _modulus(shapes), alike)
        for tensor in tensors.values():
            tensor.padding = None if tensor.alike else self._padding(tensor)
        padded = {self._rows(tensor): tensor.padding for tensor in tensors.values() if tensor.padding}
        for tensor in (one for one in tensors.values() if padded and not len(one.mine)):
            tensor.padding = padded.get(self._rows(tensor))  # A constant bias is padded as its matrix is.
        return tensors

    def _rows(self, tensor: MatchedTensor) -> tuple[str, int, int]:
        ours, theirs = self.ours.shapes[tensor.ours[0]], self.theirs.shapes[tensor.theirs[0]]
        return tensor.name.rpartition(".")[0], ours[0], theirs[0]

    def _padding(self, tensor: MatchedTensor) -> tuple[int, int] | None:
        """A vocabulary is filled up to a multiple of the shards. So more ranks hold the same, and more."""
        sides = [(self.ours, tensor.ours), (self.theirs, tensor.theirs)]
        limit = min(run.limits[pieces].min() for run, pieces in sides)
        held = [run.addresses[ranges(run.starts[pieces], run.counts[pieces])] for run, pieces in sides]
        known, counts = zip(*(np.unique(own[own <= limit], return_counts=True) for own in held), strict=True)
        if min(map(len, known)) < _SURELY_FOUND:
            return None
        copies = round(np.median(counts[0])), round(np.median(counts[1]))
        sizes = [run.sizes[pieces].sum() / n for (run, pieces), n in zip(sides, copies, strict=True)]
        less = int(np.argmin(sizes))
        if sizes[0] == sizes[1] or len(sides[less][0].part) > len(sides[1 - less][0].part):
            return None
        return copies if np.isin(known[less], known[1 - less]).mean() >= _PADDED else None

    @cached_property
    def unlike(self) -> list[str]:
        """Tensors that do not begin with the same weights in both layouts, or are in only one."""
        ours, theirs = (run.measure("weights", None) for run in (self.ours, self.theirs))
        names = []
        for name, tensor in self.tensors.items():
            if tensor.padding:
                continue
            a, b = self.pooled(tensor, ours, theirs)
            if not np.linalg.norm(a - b) <= _SAME_WEIGHTS * np.linalg.norm(b) or self._is_foreign(tensor):
                names.append(name)
        frozen = [_frozen(run) for run in (self.ours, self.theirs)]
        names += [
            kind
            for kind, own in frozen[0].items()
            if not math.isclose(own, frozen[1].get(kind, own), rel_tol=1e-5)
        ]
        names += [*self.absent, *self.strays]
        # Shards that are drawn from one stream of numbers hold parts of other tensors, and so look padded.
        return names and names + [name for name, tensor in self.tensors.items() if tensor.padding]

    def require_names(self) -> None:
        if loose := [name for name in self.unlike if name.startswith("optimizer parameter")]:
            reason = f"the probe cannot tell which of the model's tensors are held in {listed(loose)}"
            raise NotJudged(reason, "Give the optimizer the parameters, or copies of them laid end to end.")

    def _is_foreign(self, tensor: MatchedTensor) -> bool:
        """A piece has addresses that the reference would have sampled too, and none was found."""
        lost = [piece for piece in tensor.ours.tolist() if piece not in self._found]
        if not lost or not self.theirs.counts[tensor.theirs].all():
            return False
        own = ranges(self.ours.starts[lost], self.ours.counts[lost])
        own = own[self.ours.addresses[own] <= self.theirs.limits[tensor.theirs].min()]
        return max(Counter(self.ours.piece[own].tolist()).values(), default=0) >= _SURELY_FOUND

    def pooled(
        self, tensor: MatchedTensor, ours: Measure, theirs: Measure, *, norms: bool = True
    ) -> tuple[Floats, Floats]:
        """The norm and the folds of the whole tensor: shards add up, and copies are averaged."""
        size = self.size_of(tensor)
        sides = [(ours.folds[tensor.ours], self.ours.sizes[tensor.ours].sum())]
        sides.append((theirs.folds[tensor.theirs], self.theirs.sizes[tensor.theirs].sum()))
        pooled = []
        for side, (folds, held) in enumerate(sides):
            copies = tensor.padding[side] if tensor.padding else held / size
            sums = folds[:, 1:].sum(0).reshape(-1, tensor.modulus).sum(0) / copies
            norm = math.sqrt(folds[:, 0] @ folds[:, 0] / copies)
            pooled.append(_with_norm(norm, sums) if norms else sums * math.sqrt(len(sums)))
        return pooled[0], pooled[1]

    def size_of(self, tensor: MatchedTensor) -> int:
        return int(min(self.ours.sizes[tensor.ours].sum(), self.theirs.sizes[tensor.theirs].sum()))

    def sides(self, what: Measured, turn: int) -> "BothLayouts":
        return BothLayouts(self, self.ours.measure(what, turn), self.theirs.measure(what, turn))


@dataclass
class BothLayouts:
    """One quantity in one update."""

    match: Matching
    ours: Measure
    theirs: Measure

    def tables(self) -> tuple[Table, Table]:
        """For each tensor, the whole of it and then the piece that agrees least, both counting alike."""
        tables: tuple[Table, Table] = {}, {}
        for name, tensor in self.match.tensors.items():
            if not (self.ours.stepped[tensor.ours].any() or self.theirs.stepped[tensor.theirs].any()):
                continue
            parts = [self.match.pooled(tensor, self.ours, self.theirs)] if self._has_folds(tensor) else []
            if holdings := self.holdings(name):
                a, b = parts[0] if parts else (holdings[0].ours, holdings[0].theirs)
                factor = a @ b / (b @ b) if b.any() else 1.0
                worst = max(holdings, key=lambda one: np.mean(np.square(one.ours - factor * one.theirs)))
                parts.append((worst.ours, worst.theirs))
            for side, table in enumerate(tables if parts else ()):
                joined = np.concatenate(
                    [part[side] / math.sqrt(len(part[side]) * len(parts)) for part in parts]
                )
                table[name] = np.append(np.linalg.norm(joined), joined * math.sqrt(len(joined)))
        return tables

    def _has_folds(self, tensor: MatchedTensor) -> bool:
        """The move of a large piece is known only by its samples."""
        return not (
            (self.ours.folds[tensor.ours, 0] < 0).any() or (self.theirs.folds[tensor.theirs, 0] < 0).any()
        )

    def holdings(self, name: str) -> list[Holding]:
        """Each piece that can be compared by itself: by its samples, or as a whole with its nearest like."""
        match, tensor = self.match, self.match.tensors[name]
        found: list[tuple[int, Floats, Floats]] = []
        if len(tensor.mine):
            size = match.size_of(tensor)
            norms, held = self.theirs.folds[tensor.theirs, 0], match.theirs.sizes[tensor.theirs].sum()
            usual = math.sqrt(norms @ norms / held) if self._has_folds(tensor) else None
            pieces, starts = np.unique(match.ours.piece[tensor.mine], return_index=True)
            both = self.ours.samples[tensor.mine], self.theirs.samples[tensor.other]
            for piece, a, b in zip(pieces, *(np.split(side, starts[1:]) for side in both), strict=True):
                # Samples that happen to be large, as an embedding's often are, count for no more.
                own = math.sqrt(b @ b / len(b))
                scale = math.sqrt(size * len(b) / (len(b) + _FEW)) * (
                    usual / own if usual and own > usual else 1
                )
                found.append((piece, a * scale, b * scale))
        elif tensor.alike and self._has_folds(tensor):
            others = np.unique(self.theirs.folds[tensor.theirs], axis=0)
            for piece in tensor.ours:
                own = self.ours.folds[piece]
                nearest = others[np.argmin(np.linalg.norm(others - own, axis=1))]
                found.append((piece, _with_norm(own[0], own[1:]), _with_norm(nearest[0], nearest[1:])))
        return [Holding(int(match.ours.rank[piece]), match.ours.names[piece], a, b) for piece, a, b in found]


def _frozen(run: SampledRun) -> dict[str, float]:
    """By kind, the mean square of the weights that do not train, and so are not sampled."""
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for part, count in Counter(run.part).items():
        for own in (own for own in run.inventories[part] if not own.trains):
            sums[kind_of(own.name)] += count * own.size * np.array([own.mean**2 + own.spread**2, 1])
    return {kind: float(square / size) for kind, (square, size) in sums.items()}


def _with_norm(norm: float, sums: Floats) -> Floats:
    """Each number is about as large as the norm. That shows copies which differ about a right mean."""
    return np.append(np.full(1 + len(sums) // 4, norm), sums * math.sqrt(len(sums)))


def _modulus(shapes: set[tuple[int, ...]]) -> int:
    """A shard begins at a whole row. If rows are cut, a fused one may be cut in up to eight places.

    >>> _modulus({(5, 7)}), _modulus({(8, 24), (4, 24)}), _modulus({(64,), (32,)})
    (16, 8, 4)
    """
    widths = {shape[-1] for shape in shapes}
    if len(shapes) == 1:
        return FOLDS
    return math.gcd(FOLDS, *widths) if len(widths) == 1 else max(1, math.gcd(8 * FOLDS, *widths) // 8)


def _path(name: str) -> Path:
    """
    >>> _path("blocks.0.bias#2")
    ('#2', 'blocks', '0', 'bias')
    """
    plain, _, chunk = name.partition("#")
    return (f"#{chunk}", *plain.split("."))


def _near(path: Path, length: int) -> Callable[[tuple[Path, list[Path]]], float]:
    def distance(anchor: tuple[Path, list[Path]]) -> float:
        own, other = path[length], anchor[0][length]
        return abs(int(own) - int(other)) if own.isdecimal() and other.isdecimal() else math.inf

    return distance


def _moved(path: Path, shared: int, anchor: Path, partner: Path) -> Path | None:
    """What becomes of a path that begins as the anchor does, if the anchor becomes the partner.

    >>> _moved(("b", "0", "norm"), 2, ("b", "0", "up"), ("b", "2", "up"))
    ('b', '2', 'norm')
    >>> _moved(("1", "bias"), 0, ("0", "weight"), ("4", "weight"))
    ('5', 'bias')
    """
    cut = len(partner) - (len(anchor) - shared)
    if cut < 0 or partner[-1] != anchor[-1]:
        return None
    own, old, new = path[shared], anchor[shared], partner[cut]
    if all(part.isdecimal() for part in (own, old, new)):
        own = str(int(own) + int(new) - int(old))
    return (*partner[:cut], own, *path[shared + 1 :])
