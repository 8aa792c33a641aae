"""What two layouts can be compared by, taken where each weight lies beside its final gradient.

A sample is an element, addressed by the four weights around it. Shards, flat buffers and master copies keep
such runs, so no shape or offset is needed to find the element in another layout. A fold covers the elements
that are not sampled, and constants, which have no address: it sums those whose index is alike modulo 16.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections.abc import Callable
from typing import Any

import torch

from traingate_probe.fingerprints import packed, raw
from traingate_probe.models import is_lazy
from traingate_probe.rows import is_plain
from traingate_probe.sharded.pieces import Finder, Piece, local_of, named_parameters

FOLDS = 16
_RUN = 4  # weights in bfloat16, which are 64 bits
_MIXER = -0x61C8864680B583EB  # odd, so no two runs get one address
_RATE = 1 / 16384  # of a large tensor's elements
_LEAST, _LEAST_ON_A_RANK = 192, 6  # samples of a tensor
_CHUNK, _SMALL = 1 << 20, 1 << 16  # elements


def fold(flat: Any, offset: int = 0) -> Any:
    """The norm, then the sums. They stay on the device."""
    square, sums = (torch.zeros(size, dtype=torch.float32, device=flat.device) for size in (1, FOLDS))
    for chunk in flat.split(_CHUNK):
        chunk = chunk.float()
        whole = len(chunk) - len(chunk) % FOLDS
        sums += chunk[:whole].view(-1, FOLDS).sum(0)
        sums[: len(chunk) - whole] += chunk[whole:]
        square += chunk.square().sum()
    return torch.cat([square.sqrt(), sums.roll(offset % FOLDS)])


def is_varied(flat: Any) -> bool:
    """Runs of weights that take few values, such as those of a norm, would meet by chance."""
    some = flat[:: len(flat) // 256 + 1].to(torch.bfloat16).float()
    return len(flat) >= _RUN and 2 * len(some.unique()) > len(some)


def addresses(flat: Any, least: int) -> tuple[Any, Any, int]:
    """The addresses that lie below a limit and occur once, their elements' indices, and that limit."""
    limit = int(min(1.0, max(_RATE, least / len(flat))) * (2**64 - 2**11)) - 2**63
    none = torch.zeros(0, dtype=torch.int64, device=flat.device)
    found, places = [none], [none]
    for start in range(0, len(flat), _CHUNK) if is_varied(flat) else ():
        chunk = flat[start : start + _CHUNK + _RUN - 1].to(torch.bfloat16)
        for shift in range(_RUN):
            count = min(len(chunk) - shift, _CHUNK) // _RUN
            if count <= 0:
                continue
            runs = chunk[shift : shift + count * _RUN].clone().view(torch.int64)
            mixed = (runs ^ (runs >> 31 & 0x1FFFFFFFF)) * _MIXER
            chosen = ((mixed <= limit) & (runs != 0)).nonzero()[:, 0]
            found.append(mixed[chosen])
            # An inner element: a run's ends match by chance at the seam between two rows.
            places.append(start + shift + chosen * _RUN + 1)
    keys, order = torch.cat(found).sort()
    _, counts = keys.unique_consecutive(return_counts=True)
    once = (counts == 1).repeat_interleave(counts)
    return keys[once], torch.cat(places)[order][once], limit


class _Sampled:
    def __init__(self, number: int, piece: Piece, flat: Any, least: int) -> None:
        self.number, self.piece = number, piece
        self.keys, self.places, self.limit = addresses(self.of(flat), least)

    def of(self, flat: Any) -> Any:
        return flat[self.piece.start : self.piece.start + self.piece.size]

    def measure(self, own: Any) -> Any:
        return torch.cat([fold(own, self.piece.offset), own[self.places.to(own.device)].float()])

    def description(self) -> dict[str, Any]:
        name, _, size, _, shape = self.piece
        keys = base64.b64encode(raw(self.keys)).decode()
        return {"name": name, "size": size, "shape": shape, "addresses": keys, "limit": self.limit}


class Samples:
    """One rank's. The elements are chosen at an optimizer's first step, and followed from there."""

    def __init__(self, world: int) -> None:
        self.finder = Finder([])
        self.least = max(_LEAST // world, _LEAST_ON_A_RANK)
        self._numbers = itertools.count()
        self._sampled: dict[int, tuple[Any, list[_Sampled]]] = {}  # by the id of an optimizer's tensor
        self._before: list[tuple[_Sampled, Any, Any, Any, Any]] = []  # what `after_step` needs

    def pieces_of(self, tensor: Any) -> list[Piece]:
        return [sampled.piece for sampled in self._sampled.get(id(tensor), (None, []))[1]]

    def discover(self, held: list[Any], models: list[Any]) -> list[dict[str, Any]]:
        """Describes the pieces that are new."""
        self.finder = self.finder if self.finder.models == len(models) else Finder(models)
        described = []
        for tensor in held:
            trains = gradient_of(tensor) is not None or id(tensor) in self.finder.known
            if trains and id(tensor) not in self._sampled and not is_lazy(tensor):
                flat = local_of(tensor)
                pieces = self.finder.pieces(tensor) if is_plain(flat) else []
                own = [_Sampled(next(self._numbers), piece, flat, self.least) for piece in pieces]
                self._sampled[id(tensor)] = tensor, own
                described += [sampled.description() for sampled in own]
        return described

    def before_step(self, held: list[Any], loss_scale: Any = None) -> dict[str, Any]:
        self._before, weights, gradients = [], [], []
        for tensor in held:
            if id(tensor) not in self._sampled:
                continue
            flat, gradient = local_of(tensor), gradient_of(tensor)
            if gradient is not None:
                if getattr(gradient, "placements", None) != getattr(tensor, "placements", None):
                    gradient = gradient.redistribute(placements=tensor.placements)  # as the optimizer will
                gradient = local_of(gradient)
            for sampled in self._sampled[id(tensor)][1]:
                own = sampled.of(flat)
                given = torch.zeros_like(own[:1]).expand_as(own) if gradient is None else sampled.of(gradient)
                weights.append(sampled.measure(own))
                gradients.append(_unscaled(sampled.measure(given), loss_scale))
                # Of a large piece that has samples, only those are kept.
                kept = sampled.places if len(own) > _SMALL and len(sampled.places) else slice(None)
                self._before.append((sampled, tensor, kept, own[kept].clone(), given[kept].abs()))
        numbers = [sampled.number for sampled, *_ in self._before]
        return {"pieces": numbers, "weights": _joined(weights), "gradient": _joined(gradients)}

    def after_step(self, loss_scale: Any = None) -> dict[str, Any]:
        """Each move times the size of its gradient, since Adam makes a whole step even of rounding noise."""
        moves = []
        for sampled, tensor, kept, before, size in self._before:
            move = (sampled.of(local_of(tensor))[kept].float() - before.float()) * size.float()
            move = _unscaled(move, loss_scale)
            unknown = move.new_full((1 + FOLDS,), -1.0)
            moves.append(sampled.measure(move) if isinstance(kept, slice) else torch.cat([unknown, move]))
        self._before = []
        return {"move": _joined(moves)}


def _unscaled(values: Any, loss_scale: Any) -> Any:
    return values if loss_scale is None else values / loss_scale.to(values.device)


def _joined(measures: list[Any]) -> Callable[[], str]:
    """The journal calls it, and so waits for the device only once."""
    joined = [torch.cat([one.to(measures[0].device) for one in measures])] if measures else []
    return lambda: packed(joined)


def gradient_of(tensor: Any) -> Any:
    """Megatron and Transformer Engine keep it apart where its type is not that of the weights."""
    return getattr(tensor, "decoupled_grad", None) if tensor.grad is None else tensor.grad


def not_finite(tensor: Any, pieces: list[Piece]) -> list[str]:
    """By the gradient, or else by the weights."""
    for flat in (local_of(own) for own in (gradient_of(tensor), tensor) if own is not None):
        if not flat.sum().isfinite():
            return [p.name for p in pieces if not flat[p.start : p.start + p.size].isfinite().all()]
    return []


def inventory(models: list[Any]) -> list[dict[str, Any]]:
    """The modules' parameters as this rank holds them. A DTensor is known by its name and its mesh."""
    entries = []
    for name, parameter in named_parameters(models, frozen=True):
        flat = local_of(parameter)
        if not (len(flat) and is_plain(flat) and flat.is_floating_point()):
            continue
        folds = fold(flat)
        mean = float(folds[1:].sum()) / len(flat)
        spread = max(float(folds[0]) ** 2 / len(flat) - mean**2, 0.0) ** 0.5
        is_constant = all((chunk == flat[0]).all() for chunk in flat.split(_CHUNK))
        mesh = getattr(parameter, "device_mesh", None)
        entries.append(
            {
                "name": name,
                "shape": list(parameter.shape),
                "content": hashlib.blake2b(raw(folds), digest_size=6).hexdigest() if mesh is None else "",
                "mesh": None if mesh is None else int(mesh.mesh.min()),
                "mean": mean,
                "spread": 0.0 if is_constant else spread,
                "size": len(flat),
                "trains": parameter.requires_grad,
            }
        )
    return entries
