"""A folder that torch.distributed.checkpoint wrote, as whole tensors, however many ranks wrote it."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from traingate.weights import pytorch
from traingate.weights.arrays import array_of, last_name
from traingate.weights.pickles import read_pickle
from traingate.weights.tensor import Array, StoredTensor, number_type, tensor_of, without_repeats

INDEX = ".metadata"
Piece = tuple[Any, dict[str, Any]]  # where it begins in its tensor, and where it lies on disk


def indexes_in(folder: Path) -> list[Path]:
    """Ranks that save without collectives write one each."""
    return [folder / INDEX] if (folder / INDEX).is_file() else sorted(folder.glob(f"__*{INDEX}"))


def read_sharded(folder: Path) -> dict[str, StoredTensor]:
    pieces: dict[str, list[Piece]] = defaultdict(list)
    entries: dict[str, Any] = {}
    paths: dict[str, Any] = {}
    for file in indexes_in(folder):
        with file.open("rb") as stream:
            index = read_pickle(stream).attributes
        entries.update(index["state_dict_metadata"])
        paths.update(index.get("planner_data") or {})
        for key, place in index["storage_data"].items():
            pieces[key.attributes["fqn"]].append((key.attributes.get("offset"), place.attributes))
    found: list[tuple[str, StoredTensor]] = []
    walk = pytorch.Walk()
    for key, entry in entries.items():
        name = "/".join(map(str, paths.get(key, [key])))  # as in one file
        if last_name(entry) == "TensorStorageMetadata":
            found.append((name, _tensor(folder, name, entry.attributes, pieces[key])))
        else:
            found += walk(name, _load(folder, pieces[key][0][1]))
    return without_repeats(found)


def _tensor(folder: Path, name: str, entry: dict[str, Any], pieces: list[Piece]) -> StoredTensor:
    properties, shape = entry["properties"], tuple(entry["size"].arguments[0])
    dtype = number_type(last_name(properties.attributes.get("dtype") or properties.state[0]))

    def chunks() -> Iterator[Array]:
        whole, filled = np.empty(shape, dtype), np.zeros(shape, bool)
        for offset, place in pieces:
            if (values := array_of(_load(folder, place))) is None:
                raise ValueError(f"a part of {name} is not a tensor")
            spans = zip(offset.arguments[0], values.shape, strict=True)
            box = tuple(slice(start, start + length) for start, length in spans)
            if filled[box].any() and whole[box].tobytes() != values.tobytes():
                raise ValueError(f"its ranks saved different values for {name}")
            whole[box], filled[box] = values, True
        if not filled.all():
            raise ValueError(f"its parts do not cover all of {name}")
        yield from tensor_of(whole).chunks()

    return StoredTensor(dtype.name, shape, chunks)


def _load(folder: Path, place: dict[str, Any]) -> Any:
    if place.get("transform_descriptors"):
        raise ValueError("its parts are compressed or encrypted; save it without extensions")
    path = folder / Path(place["relative_path"]).name
    if not path.is_file():
        raise ValueError(f"its file {path.name} is missing")
    with path.open("rb") as stream:
        stream.seek(place["offset"])
        content = stream.read(place["length"])
    return pytorch.load(io.BytesIO(content), np.frombuffer(content, np.uint8))
