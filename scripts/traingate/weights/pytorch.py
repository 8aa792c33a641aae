"""What `torch.save` writes, read without PyTorch."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from traingate.weights.arrays import Storage, array_of, last_name, storage_type
from traingate.weights.pickles import Stub, read_pickle
from traingate.weights.tensor import Array, Shard, StoredTensor, tensor_of

# How the files began before they were zip files: a number, in a frame from pickle's protocol 4 on.
OLD_STARTS = (*(b"\x80%c\x8a\x0a" % old for old in (2, 3)), *(b"\x80%c\x95\x0d" % new for new in (4, 5)))
MOST_ENTRIES = 5_000_000  # A few bytes of pickle can stand for any number.
_UNREADABLE = {
    "_rebuild_meta_tensor_no_storage": "a meta tensor, which has no values",
    "_load_from_bytes": "a tensor in a pickle of its own",
    "ShardedTensor": "one rank's part of a ShardedTensor; save it with torch.distributed.checkpoint",
}


def load(stream: IO[bytes], content: Array) -> Any:
    """The saved object, as plain data and stubs. `content` holds the same bytes as `stream`."""
    if content[:4].tobytes() in OLD_STARTS:
        return _load_old(stream, content)
    archive = ZipFile(stream)
    index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), "data.pkl")

    def member(key: str) -> Array:
        entry = archive.getinfo(f"{index.removesuffix('.pkl')}/{key}")
        if entry.compress_type != ZIP_STORED:
            return np.frombuffer(archive.read(entry), np.uint8)
        start = (
            entry.header_offset + 30 + sum(struct.unpack_from("<HH", content.data, entry.header_offset + 26))
        )
        return content[start : start + entry.file_size]

    with archive.open(index) as pickled:
        return read_pickle(pickled, lambda found: Storage(storage_type(found[1]), partial(member, found[2])))


def _load_old(stream: IO[bytes], content: Array) -> Any:
    """Three pickles of preamble, the object, the order of the storages, and each with its length."""
    storages: dict[str, Storage] = {}
    parts: dict[str, Array] = {}

    def storage(found: Any) -> Any:
        if found[0] == "module":
            return found[1]
        return storages.setdefault(found[2], Storage(storage_type(found[1]), lambda: parts[found[2]]))

    *_, saved, order = (read_pickle(stream, storage) for _ in range(5))
    start = stream.tell()
    for key in order:
        size = struct.unpack_from("<Q", content.data, start)[0] * storages[key].dtype.itemsize
        parts[key] = content[start + 8 : start + 8 + size]
        start += 8 + size
    return saved


class Walk:
    """Finds every tensor, array and plain number in saved objects, and names it by its path."""

    def __init__(self) -> None:
        self.entries = 0
        self.inside: set[int] = set()

    def __call__(self, name: str, value: Any, numbers: bool = True) -> Iterator[tuple[str, StoredTensor]]:
        self.entries += 1
        if self.entries > MOST_ENTRIES:
            raise ValueError(f"it holds more than {MOST_ENTRIES:,} entries")
        if isinstance(value, int | float):
            yield from [(name, _number(value))] if numbers else []
        elif isinstance(value, Storage):
            yield name or "tensor", tensor_of(value.content().view(value.dtype))
        elif isinstance(value, dict | list | tuple | Stub) and id(value) not in self.inside:
            self.inside.add(id(value))  # An object may hold its own parent.
            if isinstance(value, Stub):
                yield from self._object(name, value, numbers)
            else:
                for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                    label = (
                        key if isinstance(key, str | int | float | tuple | None) else list(value).index(key)
                    )
                    yield from self(f"{name}/{label}" if name else str(label), inner, numbers)
            self.inside.remove(id(value))

    def _object(self, name: str, stub: Stub, numbers: bool) -> Iterator[tuple[str, StoredTensor]]:
        kind, arguments = last_name(stub), stub.arguments
        if any(why := _UNREADABLE.get(last_name(part)) for part in (stub, *arguments[1:2]) if _named(part)):
            raise ValueError(f"{name or 'it'} is {why}")
        if (values := array_of(stub)) is not None:
            is_weight = values.dtype.kind not in "SU" and kind != "scalar"
            yield from [(name or "tensor", tensor_of(values, is_weight))] if is_weight or numbers else []
        elif kind.startswith("_rebuild_parameter"):
            yield from self(name, arguments[0])
        elif kind.startswith("_rebuild_from_type"):
            yield from self._subclass(name, *arguments)
        elif stub.name.endswith((".complex", ".Size")):
            yield from self(name, arguments if kind == "complex" else arguments[0], numbers)
        else:
            # The numbers of an object such as argparse.Namespace are settings, like the rank, and may differ.
            is_generator = numbers and stub.name.startswith(("numpy.random.", "random."))
            yield from self(name, stub.items, numbers)
            yield from self(f"{name}/arguments", arguments, is_generator)
            yield from self(name, stub.state, is_generator)

    def _subclass(
        self, name: str, rebuild: Any, _: Any, arguments: Any, state: Any
    ) -> Iterator[tuple[str, StoredTensor]]:
        tensor = rebuild(*arguments)
        tensor.state = state
        if "_local_tensor" in tensor.attributes:
            shard = _shard(tensor.attributes["_spec"].attributes)
            for label, local in self(name, tensor.attributes["_local_tensor"]):
                yield label, replace(local, shard=shard)
        elif last_name(tensor) == "_rebuild_wrapper_subclass":  # Its values are in its attributes.
            yield from self(name, tensor.attributes, numbers=False)
        else:
            yield from self(name, tensor)


def _named(value: Any) -> bool:
    return isinstance(value, Stub | type)


def _number(value: float) -> StoredTensor:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return replace(tensor_of(np.array(hex(value)), is_weight=False), dtype="large integer")
    return replace(tensor_of(np.array(value), is_weight=False), dtype=type(value).__name__)


def _shard(spec: dict[str, Any]) -> Shard | None:
    """Which part of a DTensor a rank holds; None for the whole of it."""
    mesh, placements = spec["mesh"].attributes, spec["placements"]
    ranks = array_of(mesh.get("_rank_map") or mesh["mesh"])
    split = [axis for axis, placement in enumerate(placements) if last_name(placement) != "Replicate"]
    if not split or ranks is None or ranks.size == 1:
        return None
    layout = [
        ranks.size,
        *((last_name(placement), placement.attributes.get("dim")) for placement in placements),
    ]
    return Shard(str(layout), tuple(mesh["_coordinate_on_dim"][axis] for axis in split))
