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
_vectors: dict[Any, tuple[Any, Any]] = {}


def fingerprint(name: str, tensor: Any) -> tuple[Any, str]:
    """17 numbers, left on the device, and the label of this rank's part."""
    local, offset, part = private.shard_of(tensor)
    local = local.data
    if not local.numel() or local.is_meta:
        return torch.zeros(1 + PROJECTIONS, dtype=torch.float32, device="cpu"), part
    key = name, tensor.shape, local.shape, tuple(offset), local.device
    if key not in _vectors:
        _vectors[key] = _sign_vectors(name, tuple(tensor.shape) or (1,), local, offset or (0,))
    left, right = _vectors[key]
    local = local.to_dense() if local.is_sparse else local
    local = local.real + local.imag if local.is_complex() else local
    matrix = local.reshape(left.shape[1], -1).float()
    if private.autocast_types():
        with torch.autocast(local.device.type, enabled=False):
            return _project(matrix, left, right), part
    return _project(matrix, left, right), part


def _project(matrix: Any, left: Any, right: Any) -> Any:
    flat = matrix.reshape(-1)
    return torch.cat([flat.dot(flat).sqrt()[None], ((left @ matrix) * right).sum(1)])


def _sign_vectors(name: str, shape: tuple[int, ...], local: Any, offset: tuple[int, ...]) -> tuple[Any, Any]:
    """From a hash, so that they touch no generator and are the same in every release of PyTorch."""
    rows, columns = shape[0], math.prod(shape[1:])
    noise = bytearray(hashlib.shake_128(name.encode()).digest(PROJECTIONS * (rows + columns)))
    signs = (torch.frombuffer(noise, dtype=torch.uint8) & 1).float().view(PROJECTIONS, -1) * 2 - 1
    left = signs[:, :rows].narrow(1, offset[0], local.shape[0] if local.dim() else 1)
    right = signs[:, rows:].reshape(PROJECTIONS, *shape[1:])
    for axis in range(1, len(shape)):
        right = right.narrow(axis, offset[axis], local.shape[axis])
    return left.contiguous().to(local.device), right.reshape(PROJECTIONS, -1).contiguous().to(local.device)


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
