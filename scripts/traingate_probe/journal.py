"""A rank's file, rankN.jsonl: one JSON object a line, each with a `record` that says what it is."""

from __future__ import annotations

import glob
import json
import os
import zlib
from typing import Any

FORMAT = 2
OVERTIME = "overtime"  # the folder of the journals that follow the whole ones


class Journal:
    def __init__(self, folder: str, rank: int, start: dict[str, Any]) -> None:
        os.makedirs(folder, exist_ok=True)
        self.path = os.path.join(folder, f"rank{rank}.jsonl")
        try:
            open(self.path, "x").close()
        except FileExistsError:  # The gate will report that two processes claimed this rank.
            self.path = os.path.join(folder, f"rank{rank}.{os.getpid()}.jsonl")
        self._waiting: list[tuple[str, dict[str, Any]]] = []
        self._checksum = 0  # of the lines so far
        self.write("start", format=FORMAT, rank=rank, **start)

    def write_with_the_next(self, record: str, **fields: Any) -> None:
        """So that the device is waited for once in an update."""
        self._waiting.append((record, fields))

    def write(self, record: str, **fields: Any) -> None:
        """A function among the values is called only now, so that the device is waited for only now."""
        waiting, self._waiting = self._waiting, []
        for earlier, own in waiting:
            self.write(earlier, **own)
        line = json.dumps({"record": record, **fields}, separators=(",", ":"), default=_settled)
        self._checksum = zlib.crc32(line.encode(), self._checksum)
        with open(self.path, "a") as file:
            file.write(line + "\n")

    def end(self, why: str, **fields: Any) -> None:
        """By its checksum the gate knows that the journal is whole."""
        self.write("end", why=why, **fields, checksum=lambda: zlib.crc32(why.encode(), self._checksum))


def _settled(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    return value() if callable(value) else value.tolist()


def read_journals(folder: str, *kinds: str) -> list[list[dict[str, Any]]]:
    """In order of rank, each one's start and its records of these kinds, less what only the gate reads."""
    journals, wanted = [], tuple(f'{{"record":"{kind}"' for kind in ("start", *kinds))
    for path in glob.glob(os.path.join(glob.escape(folder), "rank*.jsonl")):
        with open(path) as file:
            lines = (line for line in file if line.startswith(wanted) and line.endswith("\n"))
            journals.append([_slim(json.loads(line)) for line in lines])
    return sorted(filter(None, journals), key=lambda records: records[0]["rank"])


def _slim(record: dict[str, Any]) -> dict[str, Any]:
    """One process may read a thousand journals."""
    if record["record"] != "step":
        return record
    fetches = [{key: fetch[key] for key in ("loader", "epoch", "ended")} for fetch in record["fetches"]]
    kept = {key: value for key, value in record.items() if not isinstance(value, dict)}
    return {**kept, "fetches": fetches, "passes": [None] * len(record["passes"])}


def leave_note(folder: str, name: str, text: str = "") -> None:
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}")
    with open(draft, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    os.replace(draft, os.path.join(folder, name))
