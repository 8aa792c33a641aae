"""From the probe's files to a Run. They are JSON, so reading them runs no code."""

import base64
import hashlib
import json
import marshal
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from traingate.audit.fingerprints import numbered, stacked
from traingate.audit.folders import FORMATS
from traingate.audit.run import Call, MicroBatch, Rank, RankStep, RankTable, Run, Step, Tensor
from traingate.audit.shelf import Shelf, ShelvedFields, ShelvedRows
from traingate.errors import UserError

Record = dict[str, Any]
T = TypeVar("T")
# The updates of overtime are no evidence.
_OF_OVERTIME = ("overtime", "order", "evaluation", "unreported", "pause", "checkpoint")
# Fields of a step's record that RankStep has in another form.
_READ = {"groups", "fetches", "passes", "applied", "reduced", "given", "left", "state", "restored"}
_READ |= {"generator", "again", "cut_off"}


def read_run(folder: Path, *, partial: bool = False) -> Run:
    """`partial` accepts a run with no whole update, or one in which the probe itself failed."""
    if (problem := note(folder, "problem")) and not partial:
        raise UserError(f"the probe failed with {problem.splitlines()[-1]}; see {folder / 'problem'}")
    reader, read = _Reader(), list[tuple[Record, Rank]]()
    try:
        later = {_records(path)[0]["rank"]: path for path in folder.glob("overtime/rank*.jsonl")}
        for path in sorted(folder.glob("rank*.jsonl")):
            start, *records = _records(path)
            overtime = _records(later[start["rank"]]) if start["rank"] in later else []
            read.append((start, reader.rank(start, records, overtime)))
        read.sort(key=lambda both: both[0]["rank"])
        _check_ranks(folder, [start for start, _ in read])
        first, ranks = read[0][0], [rank for _, rank in read]
        steps = [_step(list(together)) for together in zip(*(rank.steps for rank in ranks), strict=False)]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{folder}: the probe's files are damaged ({error!r})") from None
    if not steps and not partial:
        raise UserError(f"the probe saw no update: {why_it_ended(ranks)}")
    return Run(ranks, steps, first["steps"], first["format"])


def _check_ranks(folder: Path, starts: list[Record]) -> None:
    if not starts:
        raise UserError(_why_nothing(folder))
    found, world = {start["rank"] for start in starts}, starts[0]["world"]
    if len(found) < len(starts):
        raise UserError("two processes trained as the same rank; the command must train once, as one rank")
    if absent := sorted(set(range(world)) - found):
        raise UserError(f"the probe saw no training on rank {absent[0]} of {world}")


def note(folder: Path, name: str) -> str:
    path = folder / name
    return path.read_text(errors="replace") if path.exists() else ""


def why_it_ended(ranks: list[Rank]) -> str:
    words = {"ended": "the trainer ended", "crashed": "the trainer crashed", "": "the trainer was cut short"}
    rank = min(ranks, key=lambda rank: len(rank.steps))
    if rank.ending == "done":
        return "the ranks made different numbers of steps"
    return words.get(rank.ending, rank.ending) + ("" if rank.steps else ", with no step of an optimizer")


def _why_nothing(folder: Path) -> str:
    if not (folder / "python").exists():
        return (
            "the probe never attached: the command started no Python 3.9 or later that reads PYTHONPATH "
            "(python -I and -E do not, and a script or container may replace it)"
        )
    if not (folder / "torch").exists():
        return "the probe never attached: the trainer did not import torch; other frameworks are not covered"
    return "the probe saw no training: no model was called with gradients, and no optimizer stepped"


def _records(path: Path) -> list[Record]:
    try:
        # A killed rank may leave half a line.
        lines = path.read_bytes().split(b"\n")[:-1]
        records: list[Record] = [json.loads(line) for line in lines]
        if records[0]["format"] not in FORMATS:
            raise UserError(
                f"{path}: has the format {records[0]['format']}; this release reads {FORMATS[-1]}"
            )
        if any(record["record"] == "end" for record in records[:-1]):
            raise ValueError("it goes on after its end")
        is_signed = records[-1]["record"] == "end" and (records[0]["format"] > 1 or "checksum" in records[-1])
        if is_signed and records[-1]["checksum"] != zlib.crc32(
            b"".join([*lines[:-1], records[-1]["why"].encode()])
        ):
            raise ValueError("its checksum is wrong")
        int(records[0]["rank"]), int(records[0]["world"])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path}: is damaged ({error!r})") from None
    return records


def _step(ranks: list[RankStep]) -> Step:
    first = ranks[0].record
    return Step(first["update"], first["optimizer"], any(rank.record["skipped"] for rank in ranks), ranks)


def _tensor(fields: Record) -> Tensor:
    return Tensor(**fields)


def _calls(calls: list[Record]) -> list[Call]:
    return [
        Call(
            **{key: call[key] for key in ("model", "owner", "mode")},
            **{key: call["inputs"][key] for key in ("count", "numbers", "rows", "finite")},
            outputs=np.frombuffer(base64.b64decode(call.get("outputs", "")), "<f4").tolist(),
            width=call.get("width", 0),
            columns=len(call["inputs"].get("columns", [])),
        )
        for call in calls
    ]


def _batches(fetches: list[Record]) -> list[Record]:
    return [fetch | fetch.pop("batch") for fetch in fetches if not fetch["ended"]]


def _settings(groups: list[tuple[list[str], Record]]) -> dict[str, dict[str, float]]:
    return {key: settings for keys, settings in groups for key in keys}


class _Reader:
    """Of one rank after another. What they have in common is kept once, and the bulk on a shelf."""

    def __init__(self) -> None:
        self.keys: list[str] = []  # of this rank, by the tensor's number
        self._shelf, self._nothing = Shelf(), RankTable()
        self._made: dict[tuple[object, bytes], Any] = {}

    def _once(self, make: Callable[[Any], T], told: Any) -> T:
        # This version of marshal gives equal values equal bytes.
        key = make, hashlib.blake2b(marshal.dumps(told, 2), digest_size=16).digest()
        if key not in self._made:
            self._made[key] = make(told)
        made: T = self._made[key]
        return made

    def rank(self, start: Record, records: list[Record], overtime: list[Record]) -> Rank:
        self.keys = []
        rank = Rank(start["joined"], {}, RankTable(), [], "", [])
        rank.host, rank.device = start.get("host", ""), start.get("device", "")
        before, others = rank.initial, dict[str, list[Record]]()
        for record in records:
            if record["record"] == "tensors":
                self._add_tensors(rank, record)
            elif record["record"] == "step":
                before = self._local(record["before"]) if "before" in record else before
                rank.steps.append(self._step(record, before))
            elif record["record"] == "state":  # as the optimizer's last step left it
                own = [step for step in rank.steps if step.record["optimizer"] == record["optimizer"]]
                own[-1].tables["state"] = self._state(record["state"])
            elif record["record"] == "weights":
                before = self._local(record["weights"])
                for step in reversed(rank.steps):
                    if step.tables["weights"].table:
                        break
                    step.tables["weights"] = before
            elif record["record"] == "end":
                rank.ending, rank.unfinished = record["why"], list(map(self._micro_batch, record["passes"]))
            else:
                others.setdefault(record["record"], []).append(record | {"steps": len(rank.steps)})
        for record in (record for record in overtime if record["record"] in _OF_OVERTIME):
            others.setdefault(record["record"], []).append(record)
        rank.records = ShelvedFields(self._shelf, others)
        return rank

    def _add_tensors(self, rank: Rank, record: Record) -> None:
        counts = Counter(tensor.name for tensor in rank.tensors.values())
        for told in record["tensors"]:
            counts[name := told["name"]] += 1
            self.keys.append(sys.intern(f"{name}#{counts[name]}" if counts[name] > 1 else name))
            fields = {k: v for k, v in told.items() if k != "number"}
            fields["master_of"] = "" if told.get("master_of") is None else self.keys[told["master_of"]]
            rank.tensors[self.keys[-1]] = self._once(_tensor, fields)
        joined = self._joined([rank.initial, self._local(record["weights"])])
        rank.initial.table, rank.initial.parts = joined.table, joined.parts

    def _table(self, keys: list[str], singles: bytes, parts: dict[str, str]) -> RankTable:
        if not (keys or singles):
            return self._nothing
        return RankTable(
            ShelvedRows(self._shelf, self._once(numbered, keys), singles), self._once(dict, parts)
        )

    def _local(self, table: Record | None) -> RankTable:
        return self._nothing if table is None else self._together({"": table})

    def _state(self, tables: Record) -> RankTable:
        return self._together({f"/{kind}": table for kind, table in tables.items()})

    def _together(self, by_suffix: Record) -> RankTable:
        keys, tables = self.keys, by_suffix.items()
        return self._table(
            [keys[number] + suffix for suffix, table in tables for number in table["tensors"]],
            b"".join(base64.b64decode(table["values"]) for _, table in tables),
            {keys[int(n)] + suffix: part for suffix, table in tables for n, part in table["parts"].items()},
        )

    def _joined(self, tables: list[RankTable], only: list[str] | None = None) -> RankTable:
        """A tensor that several have is taken from the last."""
        keys = list(dict.fromkeys(key for own in tables for key in own.table)) if only is None else only
        matrix, parts = stacked({}, keys), dict[str, str]()
        for own in tables:
            held = [key in own.table for key in keys]
            matrix[held] = stacked(own.table, keys)[held]
            parts = {key: part for key, part in parts.items() if key not in own.table} | own.parts
        return self._table(keys, matrix.astype("<f4").tobytes(), {k: parts[k] for k in keys if k in parts})

    def _micro_batch(self, one: Record) -> MicroBatch:
        usual = {key: one[key] for key in ("random", "types", "not_finite", "recomputed")}
        usual |= {key: one.get(key) for key in ("weight", "term_weight")}
        usual |= {key: one.get(key, []) for key in ("given_up", "partners")} | {"site": one.get("site", "")}
        calls, own = self._once(_calls, one["calls"]), self._local(one.get("own"))
        return MicroBatch(calls, own, loss=one.get("loss"), **self._once(dict, usual))

    def _step(self, record: Record, weights: RankTable) -> RankStep:
        applied, unclipped = self._local(record["applied"]), self._local(record["reduced"])
        keys = list(applied.table)
        if list(unclipped.table) != keys:
            unclipped = self._joined([applied, unclipped], keys) if unclipped.table else applied
        groups = [([self.keys[n] for n in group["tensors"]], group["settings"]) for group in record["groups"]]
        rest = {key: key == "before" or value for key, value in record.items() if key not in _READ}
        return RankStep(
            micro_batches=[self._micro_batch(one) for one in record["passes"]],
            tables={
                "reduced": unclipped,
                "applied": applied,
                "given": self._local(record.get("given")),
                "before": weights,
                "left": self._local(record.get("left")),
                "weights": self._nothing,
                "state": self._state(record["state"]),
                "restored": self._state(record.get("restored", {})),
            },
            settings=self._once(_settings, groups),
            batches=self._once(_batches, record["fetches"]),
            generator=self._once(dict, record.get("generator", {})),
            counted=record["counted"],
            again=[self.keys[number] for number in record["again"]],
            cut_off=[self.keys[number] for number in record.get("cut_off", [])],
            record=ShelvedFields(self._shelf, {sys.intern(key): value for key, value in rest.items()}),
        )
