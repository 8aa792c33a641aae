"""A case's conductor: a process that says, one line of JSON at a time, which starts to make.

It reads the job and then the end of each start on its standard input. It prints starts, and at any time
{"say": TEXT} for the terminal, or {"stop": REASON} to end the start under way.

A start's end is its record, with `log`.
"""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress

from traingate.launch import faults
from traingate.launch.failure import Failure
from traingate.records.starts import stage_like

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from traingate.launch.children import Children
    from traingate.records.job import Job, Stage

LOG = "logs/conductor.log"
_KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(["name", "like", "after"], str),
    **dict.fromkeys(["timeout", "silence"], (int, float)),
    **{"may_fail": bool, "holds_nodes": bool, "probe": dict, "words": list, "rotate": int},
}


class Conductor:
    def __init__(self, job: Job, children: Children, say: Callable[[str], None]) -> None:
        self._job, self._children, self._say = job, children, say
        self._starts: list[Stage] = []
        self._names: list[str] = []
        self._unread = b""
        self._fault = ""
        self._stop: str | None = None
        (its_input, self._input), (self._output, its_output) = os.pipe(), os.pipe()
        log = os.path.join(job["folder"], LOG)
        self._ending = children.start(
            job["conductor"], dict(os.environ), job["folder"], log, (its_input, its_output)
        )
        os.close(its_input)
        os.close(its_output)
        os.set_blocking(self._output, False)
        children.readers[self._output] = self._read
        self.tell(job)

    def tell(self, message: Mapping[str, object]) -> None:
        self._stop = None
        line = json.dumps(message).encode() + b"\n"
        with suppress(BrokenPipeError):
            while line:
                line = line[os.write(self._input, line) :]

    def next_start(self, seconds: float) -> Stage | None:
        """None once it has exited with 0."""
        give_up = time.monotonic() + seconds
        while True:
            if failure := self._failure():
                raise failure
            if self._starts:
                return self._starts.pop(0)
            if self._ending["time"]:
                return None
            if self._children.interrupted:
                raise Failure("lost", "the conductor was stopped")
            if time.monotonic() >= give_up:
                raise Failure("timeout", "timed out; still running: the conductor", LOG)
            self._children.wait(give_up - time.monotonic())

    def objection(self) -> Failure | None:
        """Why the start under way must end now."""
        return self._failure() or (None if self._stop is None else Failure("crashed", self._stop))

    def close(self) -> None:
        self._children.readers.pop(self._output, None)
        os.close(self._input)
        os.close(self._output)

    def _failure(self) -> Failure | None:
        if self._ending["time"]:
            self._read()
            if self._ending["code"]:
                return Failure("crashed", faults.describe("the conductor", self._ending), LOG)
            if self._unread or not self._names:
                self._fault = self._fault or "ended in the middle of a line, or before any start"
        return Failure("crashed", f"the conductor {self._fault}", LOG) if self._fault else None

    def _read(self) -> None:
        with suppress(BlockingIOError):
            while chunk := os.read(self._output, 2**16):
                self._unread += chunk
            self._children.readers.pop(self._output, None)
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            if not self._names and not line.startswith(b"{"):
                continue  # A user's sitecustomize may print as Python starts.
            try:
                self._obey(json.loads(line))
            except ValueError as error:
                self._fault = self._fault or f"printed {line.decode(errors='replace')[:200]!r}: {error}"

    def _obey(self, line: Any) -> None:
        if not isinstance(line, dict):
            raise ValueError("it is no object")
        if line.keys() == {"say"}:
            self._say(str(line["say"]))
        elif line.keys() == {"stop"}:
            self._stop = str(line["stop"])
        else:
            self._starts.append(self._stage({key: value for key, value in line.items() if value is not None}))

    def _stage(self, start: Any) -> Stage:
        if wrong := [key for key, value in start.items() if not isinstance(value, _KEYS.get(key, ()))]:
            raise ValueError(f"{wrong[0]} is no key, or has the wrong type")
        if not re.fullmatch(r"\w[\w.-]{0,63}", start.get("name", "")) or start["name"] in self._names:
            raise ValueError("a start needs a new name of letters, digits and . _ -")
        templates = [stage["name"] for stage in self._job["stages"]]
        if start.get("like") not in templates:
            raise ValueError(f"`like` should be one of {', '.join(templates)}")
        if not self._names and (start["name"], start["like"], start.get("may_fail", False)) != (
            templates[0],
            templates[0],
            False,
        ):
            raise ValueError(f"the first start must be {templates[0]}, which may not fail")
        if "after" in start and start["after"] not in self._names:
            raise ValueError("`after` should name an earlier start")
        self._names.append(start["name"])
        return stage_like(self._job, start)
