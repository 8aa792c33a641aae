"""The ranks' weights before each step. With them copied in, no difference carries over to the next."""

from __future__ import annotations

import glob
import os
import zlib
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.replay import plain


def save_weights(path: str, tensors: dict[str, Any], rank: int) -> None:
    """Rank 0 saves what all ranks hold, and each its shards."""
    shards = {}
    for name, tensor in tensors.items():
        local, offset, part = private.shard_of(tensor)
        if part or rank == 0:
            shards[name] = list(tensor.shape), list(offset), local.data.to("cpu", copy=True)
    if shards:
        plain.write(f"{path}.rank{rank}.pt", shards)


def load_weights(path: str, tensors: dict[str, Any], shake: float) -> None:
    """`shake` moves each trainable weight by up to this share of itself, as rounding might."""
    wholes: dict[str, Any] = {}
    for file in glob.glob(f"{glob.escape(path)}.rank*.pt"):
        for name, (shape, offset, shard) in plain.read(file).items():
            if name not in wholes:
                wholes[name] = torch.zeros(shape, dtype=shard.dtype, device="cpu")
            if shard.numel():
                wholes[name][_window(offset, shard)] = shard
    generator = torch.Generator().manual_seed(zlib.crc32(os.path.basename(path).encode()))
    for name, tensor in tensors.items():
        whole = wholes.get(name)
        if whole is None or whole.shape != tensor.shape:
            continue  # The gate sees that the two models differ.
        if shake and tensor.requires_grad and whole.is_floating_point():
            noise = torch.rand(whole.shape, generator=generator, device="cpu")
            whole = whole + whole.float() * (2 * noise - 1) * shake
        local, offset, _ = private.shard_of(tensor)
        if not local.data.cpu().equal(values := whole[_window(offset, local)]):
            local.data.copy_(values)


def _window(offset: Any, shard: Any) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(offset, shard.shape))
