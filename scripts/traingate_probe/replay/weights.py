"""The ranks' weights and gradients at each step. With them copied in, no difference carries over."""

from __future__ import annotations

import glob
import zlib
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.observer import Observer
from traingate_probe.replay import encoding

_ROUNDING = {"bfloat16": 2**-8, "float16": 2**-11, "tf32": 2**-11, "float32": 2**-21}


def bytes_of(tensors: dict[str, Any]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors.values())


def save_tensors(path: str, tensors: dict[str, Any], rank: int, among: dict[str, Any]) -> None:
    """Rank 0 saves what all ranks hold, and each its shards. `among` tells a reader whether they fit."""
    shards = {}
    for name, tensor in tensors.items():
        local, offset, part = private.shard_of(tensor)
        if part or rank == 0:
            shards[name] = list(offset), part, local.data.to("cpu", copy=True)
    if shards:
        encoding.write(f"{path}.rank{rank}.pt", {"shapes": _shapes(among), "shards": shards})


def saved_tensors(path: str, among: dict[str, Any]) -> dict[str, Any]:
    """This rank's part of each. Nothing if the two runs hold other tensors, as other layouts do."""
    shapes, wholes, seen = _shapes(among), {}, set()
    for file in glob.glob(f"{glob.escape(path)}.rank*.pt"):
        saved = encoding.read(file)
        if saved["shapes"] != shapes:
            return {}
        for name, (offset, part, shard) in saved["shards"].items():
            if name not in wholes:
                wholes[name] = torch.zeros(shapes[name], dtype=shard.dtype, device="cpu")
            if shard.numel() and (name, part) not in seen:  # Parts of a sum lie on one another.
                seen.add((name, part))
                wholes[name][_window(offset, shard)] += shard
    places = {name: private.shard_of(among[name]) for name in wholes}
    return {name: wholes[name][_window(offset, local)] for name, (local, offset, _) in places.items()}


def load_weights(path: str, tensors: dict[str, Any]) -> bool:
    """Whether any were there to load."""
    saved = saved_tensors(path, tensors)
    for name, values in saved.items():
        local = private.shard_of(tensors[name])[0].data
        if not local.cpu().equal(values):  # An expanded buffer cannot be written to.
            local.copy_(values)
    return bool(saved)


def shake_weights(tensors: dict[str, Any], share: float, seed: str) -> None:
    """Moves each trainable weight by up to this share of itself, alike on all ranks."""
    for name, tensor in tensors.items():
        if tensor.requires_grad and tensor.is_floating_point():
            generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
            noise = 2 * torch.rand(tensor.shape, generator=generator, device="cpu") - 1
            local, offset, _ = private.shard_of(tensor)
            local.data.copy_(local.data * (1 + share * noise[_window(offset, local)].to(local.device)))


def _shapes(tensors: dict[str, Any]) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


def _window(offset: Any, shard: Any) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(offset, shard.shape))


class Perturbed(Observer):
    """A run whose weights start one unit of rounding away, which shows how far rounding alone takes it."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.types: set[Any] = {"float32"}
        self.shaken = 0.0

    def begin_step(self) -> None:
        """Again at the second step if only the first showed that the model computes in a coarser type."""
        models = self.probe.models
        self.types.update(private.autocast_types(), (tensor.dtype for tensor in models.parameters))
        if (share := max(_ROUNDING.get(str(t).rpartition(".")[2], 0) for t in self.types)) > self.shaken:
            shake_weights(dict(zip(models.names, models.parameters)), share, "")
            self.shaken = share

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self.types.update(kind for one in self.probe.passes for kind in one.types)
