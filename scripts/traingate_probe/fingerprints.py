"""A tensor's fingerprint: its norm, and 16 projections aᵀXb on vectors of ±1 that its name decides.

Projections are linear. So a shard slices a and b at its offset, and the gate adds the shards up.
"""

from __future__ import annotations

import base64
import ctypes
import hashlib
import math
from typing import Any

import torch

from traingate_probe import private

PROJECTIONS = 16
_MOST_SIGNS = 2**20  # rows and columns together; a thinner tensor is folded into a squarer matrix
_FOLDED_WIDTH = 4096
_CHUNK = 2**20  # elements that are copied to float32 at a time
_SIDE = 2**17  # rows or columns at a time on a GPU, each of which takes a number for every projection
_signs: dict[Any, tuple[Any, Any, int]] = {}


def fingerprint(name: str, tensor: Any) -> tuple[Any, str]:
    """17 numbers, left on the device, and the label of this rank's part."""
    local, offset, part = private.shard_of(tensor)
    local = local.data
    if not local.numel() or local.is_meta:
        return torch.zeros(1 + PROJECTIONS, dtype=torch.float32, device="cpu"), part
    key = name, tensor.shape, local.shape, tuple(offset), local.device
    if key not in _signs:
        _signs[key] = _sign_vectors(name, tuple(tensor.shape) or (1,), local, offset or (0,))
    local = local.to_dense() if local.is_sparse else local
    local = local.real + local.imag if local.is_complex() else local
    if private.autocast_types():
        with torch.autocast(local.device.type, enabled=False):
            return _project(local.reshape(-1), *_signs[key]), part
    return _project(local.reshape(-1), *_signs[key]), part


def _project(flat: Any, left: Any, right: Any, lead: int) -> Any:
    """`lead` elements of the first row lie on another rank.

    Keep the order of the sums: a run that equals its stored baseline bit for bit is judged more strictly.
    """
    # Where float32 products are rounded, as to TF32, only those in double precision are right.
    is_rounded = flat.dtype != torch.bfloat16 and private.rounding_on(flat.is_cuda)
    kind, fewer = (torch.float64, 4) if is_rounded else (torch.float32, 1)
    width = right.shape[1]
    side = max(width, _CHUNK) if flat.is_cpu else _SIDE // fewer
    rows = max(1, min(side, _CHUNK // fewer // width))
    square: Any = 0
    projections: Any = 0
    for row in range(0, left.shape[1], rows):
        signs = left[:, row : row + rows]
        start, end = row * width - lead, (row + signs.shape[1]) * width - lead
        chunk = flat[max(start, 0) : end].float()
        square = square + chunk.dot(chunk)
        if len(chunk) < end - start:
            chunk = torch.nn.functional.pad(chunk, (max(-start, 0), max(end - len(flat), 0)))
        for column in range(0, width, side):
            block, ends = (one[:, column : column + side] for one in (chunk.view(-1, width), right))
            projections = projections + (signs.to(kind) @ block.to(kind)).mul_(ends).sum(1)
    return torch.cat([torch.sqrt(square)[None], projections.float()])


def _sign_vectors(
    name: str, shape: tuple[int, ...], local: Any, offset: tuple[int, ...]
) -> tuple[Any, Any, int]:
    """From a hash, so that they touch no generator and are the same in every release of PyTorch."""
    lengths, split, lead = tuple(local.shape) or (1,), 1, 0
    if shape[0] + math.prod(shape[1:]) > _MOST_SIGNS:
        split = min(range(1, len(shape) + 1), key=lambda at: math.prod(shape[:at]) + math.prod(shape[at:]))
        if split == 1 and (fold := _FOLDED_WIDTH // math.prod(shape[1:])) > 1:
            first, before = divmod(offset[0], fold)
            shape, lead = (-(-shape[0] // fold), fold, *shape[1:]), before * math.prod(lengths[1:])
            lengths, offset = (-(-(before + lengths[0]) // fold), fold, *lengths[1:]), (first, 0, *offset[1:])
    rows, columns = math.prod(shape[:split]), math.prod(shape[split:])
    noise = bytearray(hashlib.shake_128(name.encode()).digest(PROJECTIONS * (rows + columns)))
    signs = (torch.frombuffer(noise, dtype=torch.int8) & 1).view(PROJECTIONS, -1) * 2 - 1
    window = [slice(start, start + length) for start, length in zip(offset, lengths)]
    left = signs[:, :rows].reshape(PROJECTIONS, *shape[:split])[(..., *window[:split])]
    right = signs[:, rows:].reshape(PROJECTIONS, *shape[split:])[(..., *window[split:])]
    left, right = (side.reshape(PROJECTIONS, -1).to(local.device, copy=True) for side in (left, right))
    return left, right, lead


class Table:
    """Fingerprints by the number of their tensor. Calling it fetches them all from the device at once."""

    def __init__(self) -> None:
        self.rows: dict[int, Any] = {}
        self.parts: dict[int, str] = {}

    def add(self, number: int, name: str, tensor: Any, divisor: Any = None) -> None:
        row, part = fingerprint(name, tensor)
        if divisor is not None:
            row = row / divisor.to(row.device)
        self.rows[number] = self.rows[number] + row if number in self.rows else row
        if part:
            self.parts[number] = part

    def __call__(self) -> dict[str, Any]:
        return {"tensors": list(self.rows), "values": packed(list(self.rows.values())), "parts": self.parts}


def together(tensors: list[Any]) -> Any:
    """Tensors of one shape as one on the host, with one wait."""
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
    return torch.stack([tensor.to(device, non_blocking=True) for tensor in tensors]).cpu()


def packed(tensors: list[Any]) -> str:
    """Single-precision numbers as Base64."""
    return base64.b64encode(raw(together(tensors))).decode() if tensors else ""


def raw(tensor: Any) -> bytes:
    tensor = tensor.cpu().contiguous()
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size())
