"""From the probe's files to a Run. They are JSON, so reading them runs no code."""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from traingate.audit.fingerprints import WIDTH
from traingate.audit.folders import FORMATS
from traingate.audit.run import Call, MicroBatch, Rank, RankStep, RankTable, Run, Step, Tensor
from traingate.errors import UserError

Record = dict[str, Any]
# The updates of overtime are no evidence.
_OF_OVERTIME = ("overtime", "order", "evaluation", "unreported", "pause", "checkpoint")


def read_run(folder: Path, *, partial: bool = False) -> Run:
    """`partial` accepts a run with no whole update, or one in which the probe itself failed."""
    if (problem := note(folder, "problem")) and not partial:
        raise UserError(f"the probe failed with {problem.splitlines()[-1]}; see {folder / 'problem'}")
    journals = sorted((_records(path) for path in folder.glob("rank*.jsonl")), key=lambda r: r[0]["rank"])
    if not journals:
        raise UserError(_why_nothing(folder))
    found, world = [records[0]["rank"] for records in journals], journals[0][0]["world"]
    if len(set(found)) < len(found):
        raise UserError("two processes trained as the same rank; the command must train once, as one rank")
    if absent := sorted(set(range(world)) - set(found)):
        raise UserError(f"the probe saw no training on rank {absent[0]} of {world}")
    try:
        ranks = [_Reader().rank(records) for records in journals]
        for start, *later in map(_records, folder.glob("overtime/rank*.jsonl")):
            for record in (record for record in later if record["record"] in _OF_OVERTIME):
                ranks[start["rank"]].records.setdefault(record["record"], []).append(record)
        steps = [_step(list(together)) for together in zip(*(rank.steps for rank in ranks), strict=False)]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{folder}: the probe's files are damaged ({error!r})") from None
    if not steps and not partial:
        raise UserError(f"the probe saw no update: {why_it_ended(ranks)}")
    return Run(ranks, steps, journals[0][0]["steps"], journals[0][0]["format"])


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


def _numbers(text: str) -> np.typing.NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.frombuffer(base64.b64decode(text), "<f4").astype(np.float64)


class _Reader:
    def __init__(self) -> None:
        self.keys: list[str] = []  # by the tensor's number

    def rank(self, records: list[Record]) -> Rank:
        rank = Rank(records[0]["joined"], {}, RankTable(), [], "", [])
        rank.host, rank.device = records[0].get("host", ""), records[0].get("device", "")
        before = rank.initial
        for record in records[1:]:
            if record["record"] == "tensors":
                self._add_tensors(rank, record)
            elif record["record"] == "step":
                before = self._local(record["before"]) if "before" in record else before
                rank.steps.append(self._step(record, before))
            elif record["record"] == "weights":
                before = self._local(record["weights"])
                for step in reversed(rank.steps):
                    if step.tables["weights"].table:
                        break
                    step.tables["weights"] = before
            elif record["record"] == "end":
                rank.ending, rank.unfinished = (
                    record["why"],
                    [self._micro_batch(one) for one in record["passes"]],
                )
            else:
                rank.records.setdefault(record["record"], []).append(record | {"steps": len(rank.steps)})
        return rank

    def _add_tensors(self, rank: Rank, record: Record) -> None:
        for told in record["tensors"]:
            namesakes = sum(tensor.name == told["name"] for tensor in rank.tensors.values())
            self.keys.append(f"{told['name']}#{namesakes + 1}" if namesakes else told["name"])
            fields = {k: v for k, v in told.items() if k not in ("number", "master_of")}
            original = "" if told.get("master_of") is None else self.keys[told["master_of"]]
            rank.tensors[self.keys[-1]] = Tensor(**fields, master_of=original)
        local = self._local(record["weights"])
        rank.initial.table |= local.table
        rank.initial.parts |= local.parts

    def _local(self, table: Record | None, suffix: str = "") -> RankTable:
        if table is None:
            return RankTable()
        values = _numbers(table["values"]).reshape(-1, WIDTH)
        return RankTable(
            {self.keys[number] + suffix: one for number, one in zip(table["tensors"], values, strict=True)},
            {self.keys[int(number)] + suffix: part for number, part in table["parts"].items()},
        )

    def _state(self, tables: Record) -> RankTable:
        kinds = [self._local(table, f"/{kind}") for kind, table in tables.items()]
        return RankTable(
            {key: one for kind in kinds for key, one in kind.table.items()},
            {key: part for kind in kinds for key, part in kind.parts.items()},
        )

    def _micro_batch(self, one: Record) -> MicroBatch:
        calls = [
            Call(
                **{key: call[key] for key in ("model", "owner", "mode")},
                **{key: call["inputs"][key] for key in ("count", "numbers", "rows", "finite")},
                outputs=list(_numbers(call.get("outputs", ""))),
                width=call.get("width", 0),
                columns=len(call["inputs"].get("columns", [])),
            )
            for call in one["calls"]
        ]
        return MicroBatch(
            calls,
            self._local(one.get("own")),
            loss=one.get("loss"),
            weight=one.get("weight"),
            term_weight=one.get("term_weight"),
            given_up=one.get("given_up", []),
            site=one.get("site", ""),
            partners=one.get("partners", []),
            **{key: one[key] for key in ("random", "types", "not_finite", "recomputed")},
        )

    def _step(self, record: Record, weights: RankTable) -> RankStep:
        applied, before = self._local(record["applied"]), self._local(record["reduced"])
        reduced = RankTable(
            {key: before.table.get(key, one) for key, one in applied.table.items()},
            {
                key: part
                for key in applied.table
                if (part := (before if key in before.table else applied).parts.get(key))
            },
        )
        return RankStep(
            micro_batches=[self._micro_batch(one) for one in record["passes"]],
            tables={
                "reduced": reduced,
                "applied": applied,
                "given": self._local(record.get("given")),
                "before": weights,
                "left": self._local(record.get("left")),
                "weights": RankTable(),
                "state": self._state(record["state"]),
                "restored": self._state(record.get("restored", {})),
            },
            settings={
                self.keys[n]: group["settings"] for group in record["groups"] for n in group["tensors"]
            },
            batches=[fetch | fetch["batch"] for fetch in record["fetches"] if not fetch["ended"]],
            generator=record.get("generator", {}),
            counted=record["counted"],
            again=[self.keys[number] for number in record["again"]],
            cut_off=[self.keys[number] for number in record.get("cut_off", [])],
            record=record,
        )
