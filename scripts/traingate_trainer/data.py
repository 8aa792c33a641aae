"""The prepared rows, and the order in which training visits them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from traingate_trainer.model import Array


class Batch(NamedTuple):
    inputs: Array
    labels: Array
    counted: Array  # each row's weight in the loss: 0 where its label is masked, else 1

    def split(self, parts: int) -> list["Batch"]:
        return [Batch(*part) for part in zip(*(np.array_split(field, parts) for field in self), strict=True)]


class DataPart:
    def __init__(self, folder: Path, part: str, mask: float = 0) -> None:
        self.inputs: Array = np.asarray(np.load(folder / f"{part}_inputs.npy", mmap_mode="r"))
        self.labels: Array = np.load(folder / f"{part}_labels.npy")
        self.counted = (np.random.RandomState(0).random_sample(len(self)) >= mask).astype(np.float32)

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, rows: Array) -> Batch:
        return Batch(self.inputs[rows], self.labels[rows], self.counted[rows])


class Data:
    def __init__(self, folder: Path, mask: float) -> None:
        self.train = DataPart(folder, "train", mask)
        self.test = DataPart(folder, "test")
        self.features: int = self.train.inputs.shape[1]
        self.classes = int(self.train.labels.max()) + 1


class Sampler:
    """Gives each step's rows. The order does not depend on the number of ranks."""

    def __init__(self, rows: int, batch: int, seed: int, instance: int) -> None:
        self.rows, self.batch, self.seed, self.instance = rows, batch, seed, instance
        self.seek(epoch=0, position=0)

    def shuffle(self, epoch: int) -> Array:
        return np.random.RandomState([self.seed, self.instance, epoch]).permutation(self.rows)

    def seek(self, epoch: int, position: int) -> None:
        self.epoch, self.position, self.order = epoch, position, self.shuffle(epoch)

    def next_rows(self) -> Array:
        if self.position >= self.rows:
            self.seek(self.epoch + 1, 0)
        self.position += self.batch
        return self.order[self.position - self.batch : self.position]
