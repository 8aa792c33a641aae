"""Initial weights that depend on no layout: each is a hash of its place in the whole tensor.

So every rank makes its own shard, and no weights are stored or gathered. The gate says where each shard lies.
"""

from __future__ import annotations

import json
import math
from typing import Any

import torch

from traingate_probe import private

_CHUNK = 1 << 20
_MIXERS = (-0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)


def redraw(parameters: dict[str, Any], path: str, rank: int) -> None:
    """A recipe has a seed, a mean and a spread, the whole shape, and the stretches held along one axis."""
    with open(path) as file:
        given = json.load(file)
    recipes = given["parts"][given["ranks"][rank]]
    for name, parameter in parameters.items():
        if name not in recipes:
            continue
        seed, mean, spread, shape, axis, stretches = recipes[name]
        local, offset, _ = private.shard_of(parameter)
        if not local.numel() or local.is_meta:
            continue
        local = local.data if local.dim() else local.data[None]
        indices = [torch.arange(length, device="cpu") for length in shape]
        indices[axis] = torch.cat([indices[axis][start : start + length] for start, length in stretches])
        windows = zip(indices, offset or (0,), local.shape)
        rows, *others = (own[start : start + length] for own, start, length in windows)
        within = torch.zeros((), dtype=torch.int64, device="cpu")
        for length, own in zip(shape[1:], others):
            within = within[..., None] * length + own
        step = max(1, _CHUNK // within.numel())
        for start in range(0, len(rows), step):
            places = rows[start : start + step].view(-1, *[1] * within.dim()) * math.prod(shape[1:]) + within
            local[start : start + step] = mean + spread * _standard(places + (seed << 40))


def _standard(places: Any) -> Any:
    """Uniform, with a mean of 0 and a variance of 1."""
    for mixer in _MIXERS:
        places = places * mixer
        places = places ^ (places >> 32 & 0xFFFFFFFF)
    return (places >> 40).float() * (math.sqrt(3) / 2**23)
