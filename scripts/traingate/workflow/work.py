"""What a submitted job is for. Its files say whether it did its work; the scheduler only says why not."""

import contextlib
import os
from pathlib import Path
from typing import Protocol

from traingate.launch import attempts, shared_crashes
from traingate.launch.failure import Failure
from traingate.records.files import read_json
from traingate.records.job import Job, JobFile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Attempt


class Work(Protocol):
    log: Path

    def would_only_crash(self) -> bool: ...

    def has_answered(self) -> bool:
        """Whether the job has left its last word."""

    def close(self, failure: Failure, was_ended: bool) -> bool:
        """Once the job is over: whether the work is done. `was_ended` if the scheduler ended the job."""


class Training:
    """The cases of one job file."""

    def __init__(self, path: str, log: Path) -> None:
        self.path, self.log = os.path.realpath(path), log
        self.job_file: JobFile = read_json(path)
        self.cases = self.job_file["cases"]
        self._before = [record and record["started"] for record in self._records()]

    def _records(self) -> "list[Attempt | None]":
        with contextlib.suppress(OSError):  # Listing a folder makes NFS forget what it had cached of it.
            os.listdir(os.path.dirname(self.cases[0]["folder"]))
            for case in self.cases:
                os.listdir(case["folder"])
        return [attempts.own_attempt(case) for case in self.cases]

    def _reason_not_to_run(self, case: Job) -> str:
        return shared_crashes.reason_not_to_run(case, self.job_file.get("call", ""))

    def would_only_crash(self) -> bool:
        return all(map(self._reason_not_to_run, self.cases))

    def has_answered(self) -> bool:
        return all(
            attempts.is_settled(case, self.path, record)
            or (record and record["started"] != before and record["status"] != "running")
            for case, record, before in zip(self.cases, self._records(), self._before, strict=True)
        )

    def close(self, failure: Failure, was_ended: bool) -> bool:
        records = self._records()
        begun = [
            record
            for record, was in zip(records, self._before, strict=True)
            if record and record["started"] != was
        ]
        is_done = True
        for case, record in zip(self.cases, records, strict=True):
            if record and record in begun:
                # The runner asks too, but not every scheduler can tell while the job lasts.
                if record["status"] == "running" or (
                    was_ended and record is begun[-1] and record["status"] == "ok"
                ):
                    record = attempts.end(case, record, failure)
            elif not attempts.is_settled(case, self.path, record):
                reason = self._reason_not_to_run(case)
                tries = (case["retries"] if reason else attempts.tries(record, self.path)) + 1
                record = attempts.never_began(
                    case, self.path, tries, reason or f"it never began: {failure.reason}"
                )
            is_done &= attempts.is_settled(case, self.path, record)
        if is_done:
            attempts.link_output(self.job_file)
        return is_done


class OtherRule:
    """A job of the user's own Snakefile. Its script ends by writing its exit status."""

    def __init__(self, log: Path) -> None:
        self.log, self.status = log, log.with_suffix(".status")

    def would_only_crash(self) -> bool:
        return False

    def has_answered(self) -> bool:
        return self.status.name in os.listdir(self.status.parent) and bool(self.status.read_text())

    def close(self, failure: Failure, was_ended: bool) -> bool:
        return not was_ended and self.has_answered() and self.status.read_text().strip() == "0"
