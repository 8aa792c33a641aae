"""Which stretches of an optimizer's tensor belong to which of the modules' parameters.

Frameworks give the optimizer flat buffers, master copies and slices of either. Findings name none of these.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import torch

from traingate_probe import private
from traingate_probe.models import is_lazy, named_modules

_ANCHOR = 8  # neighbouring weights by which a copy is looked for
_CHUNK = 1 << 20


class Piece(NamedTuple):
    name: str
    start: int  # in the optimizer's tensor, flattened
    size: int
    offset: int  # in the parameter as this rank holds it, flattened
    shape: list[int]  # of that parameter; of a flat one, its size


def local_of(tensor: Any) -> Any:
    """Flat, and real."""
    local = private.shard_of(tensor)[0].detach()
    local = local.to_dense() if local.is_sparse else local
    return (torch.view_as_real(local) if local.is_complex() else local).reshape(-1)


def named_parameters(models: list[Any], frozen: bool = False) -> list[tuple[str, Any]]:
    """Where several models share a name, as interleaved stages do, the second gets #2."""
    found: dict[int, tuple[str, Any]] = {}
    counts: dict[str, int] = {}
    for model in models:
        for path, module in named_modules(model):
            for name, parameter in module.named_parameters(path, recurse=False):
                if id(parameter) not in found and not is_lazy(parameter):
                    counts[name] = count = counts.get(name, 0) + 1
                    found[id(parameter)] = f"{name}#{count}" if count > 1 else name, parameter
    return [(name, parameter) for name, parameter in found.values() if frozen or parameter.requires_grad]


class Finder:
    def __init__(self, models: list[Any]) -> None:
        self.models = len(models)
        self.parameters = named_parameters(models)
        self.known: dict[int, list[Piece]] = {
            id(parameter): [Piece(name, 0, local_of(parameter).numel(), 0, _shape(parameter))]
            for name, parameter in self.parameters
        }
        for model in models:
            self.known.update(_flattened_by_fsdp(model))
        self.claimed: set[int] = set()  # storages whose copy has been found
        self.loose = itertools.count(1)

    @cached_property
    def views(self) -> dict[int, list[tuple[Any, Piece]]]:
        """By the address of their storage."""
        views: dict[int, list[tuple[Any, Piece]]] = {}
        for name, parameter in self.parameters:
            for view, piece in _views(name, parameter):
                views.setdefault(_storage(view), []).append((view, piece))
        return views

    def pieces(self, held: Any) -> list[Piece]:
        found = self.known.get(id(held))
        if found is None:
            flat = local_of(held)
            found = self._viewed(flat) or self._copied(flat) or self._sliced(flat)
            found = found or [Piece(f"optimizer parameter {next(self.loose)}", 0, len(flat), 0, _shape(held))]
        return [piece for piece in found if piece.size]

    def _viewed(self, flat: Any) -> list[Piece]:
        views = self.views.get(_storage(flat), [])
        return _within(flat, [(view.storage_offset() - flat.storage_offset(), p) for view, p in views])

    def _copied(self, flat: Any) -> list[Piece]:
        """A master copy of a parameter, or of a buffer of them."""
        for storage, views in self.views.items():
            size = views[0][0].untyped_storage().nbytes() // views[0][0].element_size()
            if storage not in self.claimed and size == flat.numel():
                placed = [(view.storage_offset(), view, piece) for view, piece in views]
                if all(_holds(flat, start, view) for start, view, _ in placed):
                    self.claimed.add(storage)
                    return _within(flat, [(start, piece) for start, _, piece in placed])
        return []

    def _sliced(self, flat: Any) -> list[Piece]:
        """A copy of a slice of the parameters, laid end to end in their buffer's order or the modules'."""
        head = flat[:_CHUNK].to(torch.bfloat16)
        if head.numel() < _ANCHOR:
            return []
        at = int((head[1:] != head[:-1]).unfold(0, _ANCHOR - 1, 1).sum(1).argmax())
        if len(head[at : at + _ANCHOR].unique()) < _ANCHOR // 2:
            return []
        known = [(local_of(parameter), self.known[id(parameter)]) for _, parameter in self.parameters]
        own = [(values, pieces[0]) for values, pieces in known if len(pieces) == 1]
        ends = list(itertools.accumulate(values.numel() for values, _ in own))
        for end, (values, _) in zip(ends, own):
            if (index := _index_of(head[at : at + _ANCHOR], values)) is None:
                continue
            orders: list[list[tuple[int, Any, Piece]]] = [
                [(stop - end + len(values) - len(other), other, p) for stop, (other, p) in zip(ends, own)],
                [
                    (v.storage_offset() - values.storage_offset(), v, p)
                    for v, p in self.views.get(_storage(values), [])
                ],
            ]
            fits = [
                _within(flat, [(at - index + s, p) for s, v, p in order if _holds(flat, at - index + s, v)])
                for order in orders
            ]
            return max(fits, key=lambda pieces: sum(piece.size for piece in pieces))
        return []


def _shape(parameter: Any) -> list[int]:
    return list(private.shard_of(parameter)[0].shape) or [1]


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _within(flat: Any, placed: list[tuple[int, Piece]]) -> list[Piece]:
    """Each piece begins at the given place, which may lie outside the tensor."""
    pieces = []
    for start, piece in placed:
        first, last = max(start, 0), min(start + piece.size, flat.numel())
        if first < last:
            pieces.append(piece._replace(start=first, size=last - first, offset=piece.offset + first - start))
    return pieces


def _holds(flat: Any, start: int, values: Any) -> bool:
    """By the first weights that the two would share."""
    first, last = max(start, 0), min(start + values.numel(), flat.numel())
    last = min(last, first + _CHUNK)
    if first >= last:
        return False
    ours, theirs = flat[first:last], values[first - start : last - start].to(flat.device)
    coarser = min(ours.dtype, theirs.dtype, key=lambda dtype: torch.finfo(dtype).bits)
    return bool(ours.to(coarser).equal(theirs.to(coarser)))


def _index_of(anchor: Any, values: Any) -> int | None:
    for start in range(0, values.numel() - _ANCHOR + 1, _CHUNK):
        chunk = values[start : start + _CHUNK + _ANCHOR - 1].to(anchor.device, torch.bfloat16)
        places = (chunk[: 1 - _ANCHOR] == anchor[0]).nonzero()[:, 0]
        hits = places[(chunk.unfold(0, _ANCHOR, 1)[places] == anchor).all(1)]
        if len(hits):
            return start + int(hits[0])
    return None


def _views(name: str, parameter: Any) -> Iterator[tuple[Any, Piece]]:
    """The tensors that hold this parameter's values, or some of them."""
    if (
        shard := getattr(parameter, "ds_tensor", None)
    ) is not None:  # DeepSpeed's ZeRO 3, which pads the last
        offset = torch.distributed.get_rank(parameter.ds_process_group) * shard.ds_numel
        size = max(0, min(shard.numel(), parameter.ds_numel - offset))
        if size:
            yield shard.data[:size], Piece(name, 0, size, offset, list(parameter.ds_shape))
        return
    values = local_of(parameter)
    whole = Piece(name, 0, values.numel(), 0, _shape(parameter))
    if values.numel():
        yield values, whole
    if mapping := getattr(parameter, "_hp_mapping", None):  # ZeRO 1 and 2
        part = mapping.lp_fragment_address
        yield mapping.hp_fragment, whole._replace(size=part.numel, offset=part.start)
    if (master := getattr(parameter, "main_param", None)) is not None and master.numel():  # Megatron
        flat = master.detach().reshape(-1)
        # A rank's stretch of the buffer cuts a parameter's beginning or its end, and seldom both.
        last = values.numel() - flat.numel()
        offset = next((at for at in (0, last) if _holds(flat, -at, values)), None)
        offset = _index_of(flat[:_ANCHOR].to(torch.bfloat16), values) if offset is None else offset
        yield flat, whole._replace(size=flat.numel(), offset=offset or 0)


def _flattened_by_fsdp(model: Any) -> dict[int, list[Piece]]:
    """By the id of each flat parameter of FSDP1, and with use_orig_params of each view into one."""
    paths = {id(module): path for path, module in named_modules(model)}
    found: dict[int, list[Piece]] = {}
    for module in model.modules():
        flat = vars(module).get("_flat_param", module._parameters.get("_flat_param"))
        if not hasattr(flat, "_shard_param_infos"):
            continue
        found[id(flat)] = []
        for number, (owner, part) in enumerate(zip(flat._param_infos, flat._shard_param_infos)):
            name = ".".join(filter(None, [paths.get(id(owner.module), owner.module_name), owner.param_name]))
            place = part.offset_in_shard or 0, part.numel_in_shard or 0, part.intra_param_start_idx or 0
            piece = Piece(name, *place, list(flat._shapes[number]))
            found[id(flat)].append(piece)
            if flat._params:
                found[id(flat._params[number])] = [piece._replace(start=0)]
    return found
