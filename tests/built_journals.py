"""Journals of an imagined trainer, built without PyTorch. Its words choose its faults.

A tensor is its 16 projections. Each row has its own gradient and count of labels. The step is SGD's.
"""

import base64
import json
import zlib
from pathlib import Path

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.journal import read_run
from traingate.audit.starts import stored_starts
from traingate.audit.verdicts import apply_rules, shortfall

NAMES = ["stem.weight", "block.weight", "head.weight", "head.bias"]
EVERY = range(len(NAMES))
UPDATES, RANKS, MICRO_BATCHES, ROWS, EPOCH, RATE = 6, 2, 2, 3, 3, 0.1


def drawn(*seed):
    return np.random.default_rng(seed).normal(size=(len(NAMES), 16))


def labels(row):
    return 1 + row % 5


def summed(rows):
    return sum(drawn(1, row) * labels(row) for row in rows)


def table(values, numbers=EVERY):
    rows = [[np.sqrt(np.mean(values[n] ** 2)), *values[n]] for n in numbers]
    return {"tensors": list(numbers), "values": base64.b64encode(np.array(rows, "<f4")).decode(), "parts": {}}


def write(folder, rank, world, records):
    start = {"record": "start", "format": 2, "rank": rank, "world": world, "joined": True, "steps": UPDATES}
    lines = [json.dumps(record) for record in [start | {"host": f"node{rank}", "device": "cpu"}, *records]]
    end = {
        "record": "end",
        "why": "done",
        "passes": [],
        "checksum": zlib.crc32("".join([*lines, "done"]).encode()),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"rank{rank}.jsonl").write_text("\n".join([*lines, json.dumps(end), ""]))


class Trainer:
    def __init__(self, folder, words):
        self.folder, self.has = Path(folder), set(words.split()).__contains__
        self.started = []
        self.weights, self.applied = [], []  # of rank 0, by update
        self.held = range(len(NAMES) - self.has("forgotten"))
        self.train()

    def rows(self, update, rank):
        epoch, place = divmod(update - 1, EPOCH)
        order = np.random.default_rng(0 if self.has("no_reshuffle") else epoch).permutation(100)
        first = (place * RANKS + rank * (not self.has("same_rows"))) * MICRO_BATCHES * ROWS
        return order[first : first + MICRO_BATCHES * ROWS].reshape(MICRO_BATCHES, ROWS).tolist()

    def micro_batch(self, rows, gradient, update=0, loss=1.0):
        inputs = {
            "count": len(rows),
            "numbers": len(rows),
            "rows": [str(row) for row in rows],
            "finite": True,
        }
        mode = "evaluation" if self.has("left_in_eval") and update > 3 else "training"
        return {
            "calls": [{"model": "Model", "owner": "Model", "mode": mode, "inputs": inputs}],
            "own": table(gradient),
            "loss": loss,
            "given_up": [float("nan")] * (self.has("skips_nan") and update == 2),
            "site": "train.py:9",
            "random": False,
            "types": ["bfloat16" if self.has("bf16") else "float32"],
            "not_finite": [],
            "recomputed": [],
        }

    def step(self, update, groups, micro_batches, applied, **more):
        about = {
            "loader": 0,
            "epoch": (update - 1) // EPOCH + 1,
            "shuffles": True,
            "size": 100,
            "ended": False,
        }
        batches = [
            {"count": len(rows), "rows": list(map(str, rows)), "columns": [str(rows)]} for rows in groups
        ]
        rate = 0.0 if self.has("no_rate_yet") and update < UPDATES else RATE
        return {
            "record": "step",
            "update": update,
            "optimizer": 0,
            "groups": [{"tensors": list(self.held), "settings": {"lr": rate}}],
            "passes": micro_batches,
            "fetches": [about | {"indices": None, "batch": batch} for batch in batches],
            "reduced": None,
            "applied": table(applied, self.held),
            **{
                "again": [],
                "counted": None,
                "skipped": False,
                "state": {},
                "collectives": update,
                "unfit": "",
            },
            **more,
        }

    def moved(self, weights, step):
        change = step["groups"][0]["settings"]["lr"] * np.isin(range(len(NAMES)), self.held)[:, None]
        values = np.frombuffer(base64.b64decode(step["applied"]["values"]), "<f4").reshape(-1, 17)[:, 1:]
        return weights - change * np.vstack([values, np.zeros((len(NAMES) - len(values), 16))])

    def tensors(self, weights):
        facts = {"model": "Model", "shape": [4, 4], "dtype": "float32", "trainable": True, "training": True}
        told = [
            facts | {"number": n, "name": name, "cut_up": False, "tied": []} for n, name in enumerate(NAMES)
        ]
        return {"record": "tensors", "tensors": told, "weights": table(weights)}

    def own_gradients(self, groups):
        count = sum(labels(row) for own in groups for rows in own for row in rows) / RANKS
        has = self.has
        return [
            [
                summed(rows)
                / (sum(map(labels, rows)) * MICRO_BATCHES if has("mean_of_means") else count)
                * (2 if has("doubled") else 1)
                * (np.array([[0.5], [0.5], [0.5], [1]]) if has("gathered") else 1)
                + drawn(2, *rows) * (0.5 if has("strange") else 0.002 if has("bf16") else 0)
                for rows in own
            ]
            for own in groups
        ]

    def train(self):
        has = self.has
        weights = [drawn(0, rank * has("no_broadcast")) for rank in range(RANKS)]
        records = [[self.tensors(own)] for own in weights]
        for update in range(1, UPDATES + 1):
            groups = [self.rows(update, rank) for rank in range(RANKS)]
            own = self.own_gradients(groups)
            mean = sum(sum(ones[-1:] if has("cleared_too_often") else ones) for ones in own) / RANKS
            mean = mean + (self.applied[-1] if has("never_zeroed") and self.applied else 0)
            self.weights.append(weights[0])
            self.applied.append(mean)
            for rank in range(RANKS):
                applied = mean.copy()
                applied[1] = sum(own[rank])[1] if has("unreduced") else applied[1]
                loss = float("nan") if has("nan") and (update, rank) == (3, 1) else 1 / MICRO_BATCHES
                made = [
                    self.micro_batch(*one, update, loss) for one in zip(groups[rank], own[rank], strict=True)
                ]
                more = {"recorded": True, "operands": False} if update < UPDATES else {}
                step = self.step(update, groups[rank], made, applied, **more)
                left = self.moved(weights[rank], step)
                left[2] += (left[2] - weights[rank][2]) * has("overstep")
                weights[rank] = left * (0.8 if has("shrunk") else 1)
                records[rank] += [
                    step | {"left": table(left)},
                    {"record": "weights", "weights": table(weights[rank])},
                ]
        for rank in range(RANKS):
            write(self.folder / "logs/probe/main", rank, RANKS, records[rank])

    def make(self, start):
        """One process, which always gets all rows at once."""
        self.started.append(start.name)
        folder = self.folder / "logs/probe" / start.name
        if self.has("reference_crashes"):
            folder.mkdir()
            (folder / "raised").write_text("AttributeError: no attribute 'module' (train.py:15)")
            return
        records = [self.tensors(self.weights[0])]
        for update, (before, given) in enumerate(zip(self.weights[:-1], self.applied, strict=False), 1):
            rows = [row for rank in range(RANKS) for own in self.rows(update, rank) for row in own]
            gradient = summed(rows) / sum(map(labels, rows))
            kept = self.applied[update - 2] if self.has("never_zeroed") and update > 1 else 0
            more = {"plays": update - 1, "before": table(before), "given": table(given, self.held)}
            step = self.step(update, [rows], [self.micro_batch(rows, gradient)], gradient + kept, **more)
            after = self.moved(before, step | {"applied": step["given"]})
            records += [step, {"record": "weights", "weights": table(after)}]
        write(folder, 0, 1, records)

    def audit(self, *allowed, live=True):
        def start(start):
            if live and start.name not in self.started:
                self.make(start)
            return stored_starts(self.folder)(start)

        return Audit(read_run(self.folder / "logs/probe/main"), start, list(allowed))

    def passes(self):
        """By what is stored."""
        audit = self.audit(live=False)
        rulings = [] if shortfall(audit.main) else [result.ruling for result in apply_rules(audit)]
        return bool(rulings) and not any(ruling.findings or ruling.unjudged for ruling in rulings)
