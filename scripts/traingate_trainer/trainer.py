"""The training loop. Each decision is a small method, so that a subclass can change just one."""

import math
import sys
import time
import zlib
from typing import Any, NamedTuple

import numpy as np

from traingate_trainer import checkpoints
from traingate_trainer.data import Batch, Data, Sampler
from traingate_trainer.model import Array, Model
from traingate_trainer.optimizers import OPTIMIZERS, Schedule
from traingate_trainer.options import Options
from traingate_trainer.world import RankGroup


class Sums(NamedTuple):
    """Totals over some rows. They are divided only once, after all ranks' have been added."""

    gradient: Array
    loss: float
    rows: float

    def packed(self) -> Array:
        return np.append(self.gradient, np.array([self.loss, self.rows], np.float32))

    @classmethod
    def unpacked(cls, array: Array) -> "Sums":
        return cls(array[:-2], float(array[-2]), float(array[-1]))

    def means(self) -> tuple[float, Array]:
        return self.loss / (self.rows or 1), self.gradient / (self.rows or 1)


def make_schedule(options: Options, data: Data) -> Schedule:
    peak = OPTIMIZERS[options.optimizer].default_rate if options.rate is None else options.rate
    length = options.steps or options.epochs * math.ceil(len(data.train) / options.batch)
    return Schedule(peak, options.warmup, length, options.schedule == "cosine")


class Trainer:
    def __init__(self, options: Options, data: Data, world: RankGroup, group: RankGroup) -> None:
        self.options, self.data, self.world, self.group = options, data, world, group
        self.instance = world.rank // group.size
        self.model = Model(data.features, options.hidden, data.classes)
        self.optimizer = OPTIMIZERS[options.optimizer](self.model.size)
        self.schedule = make_schedule(options, data)
        self.sampler = Sampler(len(data.train), options.batch, options.seed, self.instance)
        self.step = 0
        self.weights = self.initial_weights()

    def run(self) -> None:
        self.log(world_size=self.world.size)
        weights_file = f"weights.rank{self.world.rank}.npz"
        if self.options.evaluate:
            root = self.instance * self.group.size
            saved = checkpoints.read(self.options.evaluate / f"weights.rank{root}.npz")
            self.weights = self.model.flatten(saved)
        else:
            self.train()
        if self.options.output:
            checkpoints.write(self.options.output / weights_file, self.model.tensors(self.weights))
        loss, correct, rows = self.test_totals()
        self.log(test_loss=loss / rows, test_accuracy=100 * correct / rows, test_rows=round(rows))

    def log(self, **values: float) -> None:
        pairs = {"rank": self.world.rank, "instance": self.instance, **values}
        sys.stdout.write(" ".join(f"{key}={value}" for key, value in pairs.items()) + "\n")
        sys.stdout.flush()

    def initial_weights(self) -> Array:
        return self.group.broadcast(self.model.initial_weights(self.options.seed, self.world.rank))

    def train(self) -> None:
        options = self.options
        if options.resume:
            newest = checkpoints.Checkpoints(options.resume, self.world.rank).newest(self.world.size)
            self.restore(checkpoints.read(newest))
            self.log(resumed_step=self.step, resumed_epoch=self.sampler.epoch)
        last = min(self.schedule.length, math.inf if options.stop_at is None else options.stop_at)
        while self.step < last:
            self.step += 1
            started, reductions = time.perf_counter(), self.group.reductions
            batch = self.read(self.sampler.next_rows())
            results = self.forward(batch) if options.forward_only else self.learn(batch)
            self.log(
                step=self.step,
                **results,
                weights_crc=zlib.crc32(self.weights.data),
                reductions=self.group.reductions - reductions,
                step_seconds=time.perf_counter() - started,
            )
            if options.checkpoints and (
                self.step == last or self.step % (options.checkpoint_every or last) == 0
            ):
                self.save()
        if options.clean_up and self.step == self.schedule.length:
            self.world.barrier()
            checkpoints.Checkpoints(options.checkpoints, self.world.rank).collect(keep=0)

    def shard(self, rows: Array) -> Array:
        return np.array_split(rows, self.group.size)[self.group.rank]

    def read(self, rows: Array) -> Batch:
        if self.options.input == "partitioned":
            return self.data.train.read(self.shard(rows))
        shards = self.data.train.read(rows).split(self.group.size) if self.group.rank == 0 else []
        return Batch(*(self.group.scatter([shard[field] for shard in shards]) for field in range(3)))

    def forward(self, batch: Batch) -> dict[str, float]:
        sums = Sums(np.zeros(0, np.float32), self.model.loss(self.weights, *batch), batch.counted.sum())
        return {"loss": self.reduce(sums).means()[0]}

    def learn(self, batch: Batch) -> dict[str, float]:
        loss, gradient = self.reduce(self.accumulate(batch.split(self.options.accumulate))).means()
        norm, clipped = self.clip(gradient)
        rate = self.schedule.next_rate()
        self.optimizer.update(self.weights, clipped, rate)
        return {"loss": loss, "grad_norm": norm, "rate": rate}

    def backward(self, batch: Batch) -> Sums:
        loss, gradient = self.model.backward(self.weights, *batch)
        return Sums(gradient, loss, float(batch.counted.sum()))

    def accumulate(self, micro_batches: list[Batch]) -> Sums:
        return Sums.unpacked(np.sum([self.backward(batch).packed() for batch in micro_batches], axis=0))

    def reduce(self, sums: Sums) -> Sums:
        return Sums.unpacked(self.group.sum(sums.packed()))

    def clip(self, gradient: Array) -> tuple[float, Array]:
        """The norm before clipping, and the clipped gradient."""
        norm, limit = float(np.linalg.norm(gradient)), self.options.clip
        return norm, gradient * (limit / norm) if limit and norm > limit else gradient

    def save(self) -> None:
        counters = {
            "step": self.step,
            "updates": self.optimizer.updates,
            "schedule": self.schedule.position,
            "epoch": self.sampler.epoch,
            "position": self.sampler.position,
        }
        state: dict[str, Any] = {**self.model.tensors(self.weights), **self.optimizer.state, **counters}
        store = checkpoints.Checkpoints(self.options.checkpoints, self.world.rank)
        checkpoints.write(store.path(self.step), state)
        self.world.barrier()  # The old ones go only when every rank has the new one.
        store.collect(self.options.keep)

    def restore(self, state: dict[str, Array]) -> None:
        if not state.keys() >= set(self.optimizer.slots):
            raise ValueError("the checkpoint belongs to another optimizer")
        self.weights = self.model.flatten(state)
        self.optimizer.state = {slot: state[slot] for slot in self.optimizer.slots}
        self.step, self.optimizer.updates = int(state["step"]), int(state["updates"])
        self.schedule.position = int(state["schedule"])
        self.sampler.seek(int(state["epoch"]), int(state["position"]))

    def score(self, rows: Array) -> Array:
        """Summed loss, right answers and count of these test rows."""
        inputs, labels, _ = self.data.test.read(rows)
        _, log_probabilities = self.model.forward(self.weights, inputs)
        loss = -log_probabilities[np.arange(len(rows)), labels].sum(dtype=np.float64)
        return np.array([loss, (log_probabilities.argmax(axis=1) == labels).sum(), len(rows)])

    def test_totals(self) -> Array:
        return self.group.sum(self.score(self.shard(np.arange(len(self.data.test)))))
