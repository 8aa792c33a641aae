"""The ranks' weights before each step. With them copied in, no difference carries over to the next."""

from __future__ import annotations

import glob
import zlib
from collections.abc import Iterable
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.replay import plain

_ROUNDING = {"bfloat16": 2**-8, "float16": 2**-11, "tf32": 2**-11, "float32": 2**-21}


def save_weights(path: str, tensors: dict[str, Any], rank: int) -> None:
    """Rank 0 saves what all ranks hold, and each its shards."""
    shards = {}
    for name, tensor in tensors.items():
        local, offset, part = private.shard_of(tensor)
        if part or rank == 0:
            shards[name] = list(tensor.shape), list(offset), local.data.to("cpu", copy=True)
    if shards:
        plain.write(f"{path}.rank{rank}.pt", shards)


def load_weights(path: str, tensors: dict[str, Any]) -> None:
    wholes: dict[str, Any] = {}
    for file in glob.glob(f"{glob.escape(path)}.rank*.pt"):
        for name, (shape, offset, shard) in plain.read(file).items():
            if name not in wholes:
                wholes[name] = torch.zeros(shape, dtype=shard.dtype, device="cpu")
            if shard.numel():
                wholes[name][_window(offset, shard)] = shard
    for name, tensor in tensors.items():
        whole = wholes.get(name)
        if whole is None or whole.shape != tensor.shape:
            continue  # The gate sees that the two models differ.
        local, offset, _ = private.shard_of(tensor)
        if not local.data.cpu().equal(values := whole[_window(offset, local)]):
            local.data.copy_(values)


def rounding_of(types: Iterable[Any]) -> float:
    """The relative step between neighbouring numbers of the coarsest type; in float32, a few steps."""
    return max(_ROUNDING.get(str(kind).rpartition(".")[2], 0) for kind in ("float32", *types))


def shake_weights(tensors: dict[str, Any], share: float, seed: str) -> None:
    """Moves each trainable weight by up to this share of itself, alike on all ranks."""
    for name, tensor in tensors.items():
        if tensor.requires_grad and tensor.is_floating_point():
            generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {name}".encode()))
            noise = 2 * torch.rand(tensor.shape, generator=generator, device="cpu") - 1
            local, offset, _ = private.shard_of(tensor)
            local.data.copy_(local.data * (1 + share * noise[_window(offset, local)].to(local.device)))


def _window(offset: Any, shard: Any) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(offset, shard.shape))
