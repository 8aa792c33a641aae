"""Run the cases of one job file and record how each ended. Outcomes are data: a crash exits with 0."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from traingate.errors import UserError
from traingate.launch import attempts, faults
from traingate.launch.case import Case
from traingate.launch.failure import Failure
from traingate.launch.guard import guarded
from traingate.records.files import read_json, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.children import Children
    from traingate.launch.shapes import Attempt
    from traingate.launch.slurm import Allocation
    from traingate.records.job import Job, JobFile

TRY_AGAIN = os.EX_TEMPFAIL


class Superseded(Exception):
    """The case's folder is no longer this attempt's, so nothing more may be written or started."""


def main(path: str) -> int:
    try:
        job_file: JobFile = read_json(path)
    except (OSError, UserError) as error:
        print(f"traingate: cannot read the job file: {error}", file=sys.stderr)
        return 2
    return guarded(lambda children: Runner(os.path.realpath(path), job_file, children).run())


class Runner:
    def __init__(self, path: str, job_file: JobFile, children: Children) -> None:
        self.path = path
        self.job_file = job_file
        self.children = children
        self.allocation: Allocation | None = None
        self.allocation_ends = False
        if job_id := os.environ.get("SLURM_JOB_ID"):
            from traingate.launch import slurm

            self.allocation = slurm.Allocation(job_id)

    def run(self) -> int:
        status = 0
        for job in self.job_file["cases"]:
            if self.allocation_ends:  # Its SIGTERM is on the way, and is no fault of the next case.
                return TRY_AGAIN
            try:
                if self._deserves_another_try(job):
                    status = TRY_AGAIN
            except Superseded:
                return 0
            except OSError as error:
                status = TRY_AGAIN
                with suppress(OSError):
                    print(f"traingate: cannot record {job['folder']}: {error.strerror}", file=sys.stderr)
            self.children.wait(0)
            if self.children.interrupted:
                return 128 + self.children.interrupted
        return status

    def _deserves_another_try(self, job: Job) -> bool:
        """Runs the case unless it is settled."""
        last, tries = attempts.read_attempt(job["folder"]), 0
        if last and last["fingerprint"] == job["fingerprint"]:
            if last["status"] in attempts.SETTLED:
                return False
            if last.get("job_file") == self.path:
                tries = last["tries"]
            if tries > job["retries"]:
                if last["status"] == "running":
                    last.update({"status": "lost", "reason": attempts.ENDED_UNSEEN})
                    _save(job, last)
                return False
        record = self._attempt(job, tries + 1)
        return record["status"] == "lost" and record["tries"] <= job["retries"]

    def _attempt(self, job: Job, tries: int) -> Attempt:
        folder = job["folder"]
        attempts.set_aside(folder)
        record = self._new_record(job, tries)
        _save(job, record)
        self.children.output.fault = ""
        reserve = os.path.join(folder, ".reserve")  # room for the last record, should the disk fill up
        try:
            with open(reserve, "wb") as file:
                file.write(os.urandom(8192))
            os.mkdir(os.path.join(folder, "logs"))
            os.mkdir(os.path.join(folder, "work"))
            failure = Case(job, record, self.children, self.allocation, lambda: _update(job, record)).run()
        except Failure as error:
            failure = error
        except OSError as error:
            failure = Failure("lost", f"the runner failed on {record['host']}: {error}")
        finally:
            self.children.end()
        if blamed := self._blame_the_cluster(folder, failure):
            failure = Failure(blamed.status, blamed.reason, failure.log if failure else None)
        if attempts.is_superseded(folder, record):
            raise Superseded
        with suppress(FileNotFoundError):
            os.unlink(reserve)
        record.update({"status": "ok", "ended": time.time()})
        if failure:
            record.update({"status": failure.status, "reason": failure.reason, "failed_log": failure.log})
        _save(job, record)
        return record

    def _blame_the_cluster(self, folder: str, failure: Failure | None) -> Failure | None:
        """Asked after every case, however it ended: a trainer may answer SIGTERM with status 0.

        A scheduler notes that it is ending a job before it signals anyone. So if it still calls the job
        running now that the last rank is gone, it did not cut the case short.
        """
        if self.allocation and (ending := self.allocation.ending()):
            self.allocation_ends = True
            return ending
        self.children.wait(0)
        if number := self.children.interrupted:
            return Failure("lost", f"the job was stopped by {faults.signal_name(number)}")
        cut = self.children.output.fault
        return faults.full_disk(folder, suspicious=bool(failure)) or (Failure("lost", cut) if cut else None)

    def _new_record(self, job: Job, tries: int) -> Attempt:
        host = os.uname().nodename
        return {
            **attempts.new_attempt(job, self.path, tries),
            "commit": self.job_file["commit"],
            "programs": {path: program["sha256"] for path, program in job["programs"].items()},
            "host": host,
            "nodes": [os.environ.get("SLURMD_NODENAME", host) if self.allocation else host],
            "slurm_job": self.allocation.job_id if self.allocation else None,
        }


def _save(job: Job, record: Attempt) -> None:
    write_json(os.path.join(job["folder"], "record.json"), record)


def _update(job: Job, record: Attempt) -> None:
    if attempts.is_superseded(job["folder"], record):
        raise Superseded
    _save(job, record)
