"""The values of a pickled PyTorch tensor or NumPy array, from what its pickle says."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from traingate.weights.pickles import Stub
from traingate.weights.tensor import Array, number_type

_STORAGE_TYPES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"},
    **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8", "Bool": "bool"},
    **{"ComplexFloat": "complex64", "ComplexDouble": "complex128", "Untyped": "uint8"},
    **{"QUInt8": "uint8", "QInt8": "int8", "QInt32": "int32"},
}


@dataclass
class Storage:
    """The bytes that one or more tensors are views of."""

    dtype: np.dtype[Any]
    content: Callable[[], Array]


def storage_type(kind: type[Stub]) -> np.dtype[Any]:
    name = last_name(kind).removesuffix("Storage")
    return number_type(_STORAGE_TYPES.get(name, name))


def last_name(stub: Stub | type[Stub]) -> str:
    return stub.name.rpartition(".")[2]


def array_of(stub: Stub) -> Array | None:
    """None where the stub is no tensor or array. A plain tensor's values are not read yet."""
    if not stub.name.startswith(("torch._utils.", "numpy.")):
        return None
    match last_name(stub), stub.arguments:
        case "_rebuild_tensor" | "_rebuild_tensor_v2", [storage, offset, shape, strides, *rest]:
            return _with_flags(_view(storage, storage.dtype, offset, shape, strides), *rest[2:])
        case "_rebuild_tensor_v3", [storage, offset, shape, strides, _, _, dtype, *flags]:
            if last_name(dtype) == "float4_e2m1fn_x2":
                return _float4_pairs()[_view(storage, np.dtype(np.uint8), offset, shape, strides)]
            return _with_flags(_view(storage, number_type(last_name(dtype)), offset, shape, strides), *flags)
        case "_rebuild_qtensor", [storage, offset, shape, strides, [_, *scaling], *_]:
            return _dequantized(_view(storage, storage.dtype, offset, shape, strides), *scaling)
        case "_rebuild_sparse_tensor", [_, [indices, values, size, *_]] if last_name(size) == "Size":
            return _dense(_array(indices), _array(values), size.arguments[0])
        case "_reconstruct", _ if isinstance(stub.state[-1], Stub | bytes | str):  # else it holds objects
            *_, shape, dtype, column_major, content = stub.state
            return _from_bytes(content, dtype).reshape(shape, order="F" if column_major else "C")
        case "_frombuffer", [content, dtype, shape, order, *_]:
            return _from_bytes(content, dtype).reshape(shape, order=order)
        case "scalar", [dtype, content]:
            return _from_bytes(content, dtype).reshape(())
    return None


def _array(stub: Stub) -> Array:
    if (array := array_of(stub)) is None:
        raise ValueError(f"it has {stub.name} where a tensor belongs")
    return array


def _view(storage: Storage, dtype: np.dtype[Any], offset: int, shape: Any, strides: Any) -> Array:
    """NumPy refuses a view that reaches outside the storage."""
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, storage.content(), offset * dtype.itemsize, steps)


def _with_flags(values: Array, flags: dict[str, bool] | None = None) -> Array:
    """PyTorch conjugates and negates lazily."""
    values = values.conj() if flags and flags.get("conj") else values
    return -values if flags and flags.get("neg") else values


def _dequantized(steps: Array, scale: Any, zero: Any, axis: int | None = None) -> Array:
    if axis is not None:
        along = [-1 if index == axis else 1 for index in range(steps.ndim)]
        scale, zero = _array(scale).reshape(along), _array(zero).reshape(along)
    return np.asarray((steps.astype(np.float64) - zero) * scale, np.float32)


def _dense(indices: Array, values: Array, shape: tuple[int, ...]) -> Array:
    dense = np.zeros(shape, values.dtype)
    np.add.at(dense, tuple(indices), values)
    return dense


def _from_bytes(content: Any, dtype: Stub) -> Array:
    if isinstance(content, Stub):  # Early pickles hold bytes as a call that encodes a text.
        content = content.arguments[0] if content.arguments else b""
    raw = content.encode("latin1") if isinstance(content, str) else content
    kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
    if kind.kind not in "biufcSU":
        raise ValueError(f"it has an array of the type {kind}, which is neither a number nor text")
    return np.frombuffer(raw, kind)


@cache
def _float4_pairs() -> Array:
    """By byte, the low half first."""
    import ml_dtypes  # Only now, as in `number_type`.

    values = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    return np.stack([np.tile(values, 16), np.repeat(values, 16)], 1)
