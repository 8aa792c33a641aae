"""Writes the data once, as plain arrays that every rank can map without reading them whole."""

import argparse
import gzip
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from traingate_trainer.model import Array

DIGITS_TEST_ROWS = 401  # A prime, so that no number of ranks shares the test rows evenly.
Parts = dict[str, tuple[Array, Array]]


def digits() -> Parts:
    table = np.loadtxt(Path(__file__).with_name("digits") / "digits.csv.gz", delimiter=",")
    images, labels = table[:, :-1], table[:, -1].astype(int)
    # RandomState's stream is frozen, so the split is the same with every NumPy.
    test, train = np.split(np.random.RandomState(0).permutation(len(labels)), [DIGITS_TEST_ROWS])
    return {"train": (images[train], labels[train]), "test": (images[test], labels[test])}


def read_idx(folder: Path, name: str) -> Array:
    names = {name, f"{name}.gz", name.replace("-idx", ".idx")}
    path = next((path for path in sorted(folder.iterdir()) if path.name in names), None)
    if path is None:
        raise ValueError(f"{folder} has no {name} or {name}.gz")
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        if len(content) < 4 or content[:3] != b"\0\0\x08":
            raise ValueError("wrong magic number")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise ValueError(f"{path}: not a whole IDX file of bytes ({error})") from None


def idx(folder: Path) -> Parts:
    parts = {}
    for part, prefix in (("train", "train"), ("test", "t10k")):
        images = read_idx(folder, f"{prefix}-images-idx3-ubyte")
        labels = read_idx(folder, f"{prefix}-labels-idx1-ubyte")
        if len(images) != len(labels):
            raise ValueError(f"{folder}: {len(images)} {part} images, but {len(labels)} labels")
        parts[part] = images.reshape(len(images), -1), labels
    return parts


def write(parts: Parts, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    mean, spread = parts["train"][0].mean(axis=0), parts["train"][0].std(dtype=np.float32)
    for part, (images, labels) in parts.items():
        np.save(folder / f"{part}_inputs.npy", np.subtract(images, mean, dtype=np.float32) / spread)
        np.save(folder / f"{part}_labels.npy", labels.astype(np.int64))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m traingate_trainer.prepare", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), help="where to write (default: here)")
    parser.add_argument("--idx", type=Path, help="a folder of MNIST-format files (default: the digits)")
    options = parser.parse_args(arguments)
    try:
        write(idx(options.idx) if options.idx else digits(), options.folder)
    except (OSError, ValueError) as error:
        sys.exit(f"traingate_trainer.prepare: error: {error}")


if __name__ == "__main__":
    main()
