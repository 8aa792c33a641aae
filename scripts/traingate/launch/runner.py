"""Run the cases of one job file and record how each ended. Outcomes are data: a crash exits with 0."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

from traingate import plugins, schedulers
from traingate.errors import UserError
from traingate.launch import attempts, devices, endings, faults, shared_crashes, system
from traingate.launch.case import Case
from traingate.launch.children import STOP_SIGNALS, Children
from traingate.launch.failure import Failure
from traingate.launch.private import case_files
from traingate.records.files import read_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from traingate.launch.children import Children
    from traingate.launch.shapes import Attempt
    from traingate.records.job import Job, JobFile
    from traingate.schedulers.base import Allocation

TRY_AGAIN = os.EX_TEMPFAIL
STOPPED = "stopped"  # a file in the call's folder: nothing more may start


class Superseded(Exception):
    """The case's folder is no longer this attempt's, so nothing more may be written or started."""


def main(path: str) -> int:
    try:
        job_file: JobFile = read_json(path)
        allocation = _find_allocation(job_file)
    except (OSError, UserError) as error:
        print(f"traingate: cannot start the job: {error}", file=sys.stderr)
        return 2
    path = os.path.realpath(path)
    status = guarded(lambda children: Runner(path, job_file, children, allocation).run())
    for job in job_file["cases"] if status else []:  # The worker may have been killed.
        if attempts.tries(attempts.own_attempt(job), path):
            case_files.remove(job["folder"])
    return status


def _find_allocation(job_file: JobFile) -> Allocation | None:
    if "plugins" not in job_file:
        return schedulers.current_allocation(plugins.built_in("scheduler"))
    if sys.flags.no_site:  # The runner starts faster without installed packages, but a plugin may need them.
        import site

        site.main()
    plugins.load(job_file["plugins"])
    return schedulers.current_allocation(plugins.names("scheduler"))


class Runner:
    def __init__(
        self, path: str, job_file: JobFile, children: Children, allocation: Allocation | None
    ) -> None:
        self.path, self.job_file, self.children, self.allocation = path, job_file, children, allocation
        self.call = job_file.get("call", "")
        self.allocation_ends = False

    def run(self) -> int:
        status = 0
        for job in self.job_file["cases"]:
            # An ending job's SIGTERM is on the way, and is no fault of the next case.
            if self.allocation_ends or (self.call and os.path.exists(f"{self.call}/{STOPPED}")):
                return TRY_AGAIN
            try:
                if not attempts.is_settled(job, self.path, self._latest(job)):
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
        if not status:
            attempts.link_output(self.job_file)
        return status

    def _latest(self, job: Job) -> Attempt:
        """Runs the case, unless that is needless."""
        last = attempts.own_attempt(job)
        if last and attempts.is_settled(job, self.path, last):
            return last
        tries = attempts.tries(last, self.path)
        if last and tries > job["retries"]:
            return attempts.end(job, last, Failure("lost", attempts.ENDED_UNSEEN))
        if reason := shared_crashes.reason_not_to_run(job, self.call):
            return attempts.never_began(job, self.path, job["retries"] + 1, reason)
        return self._attempt(job, tries + 1)

    def _attempt(self, job: Job, tries: int) -> Attempt:
        folder = job["folder"]
        attempts.set_aside(folder)
        record = self._new_record(job, tries)
        attempts.save(job, record)
        self.children.output.fault = ""
        reserve = os.path.join(folder, ".reserve")  # room for the last record, should the disk fill up
        failure = None
        try:
            try:
                with open(reserve, "wb") as file:
                    file.write(os.urandom(8192))
                os.mkdir(os.path.join(folder, "logs"))
                os.mkdir(os.path.join(folder, "work"))
                with devices.reserved(job, self.call, self.children, self.allocation):
                    failure = Case(
                        job, record, self.children, self.allocation, lambda: _update(job, record)
                    ).run()
            except Failure as error:
                failure = error
            except OSError as error:
                failure = Failure("lost", f"the runner failed on {record['host']}: {error}")
            finally:
                self.children.end()
            if blamed := self._blame_the_cluster(folder, failure):
                failure = Failure(blamed.status, blamed.reason, failure.log if failure else None)
        except Exception as error:
            if not (place := plugins.blame(error)):
                raise
            failure = Failure("crashed", f"a plugin failed: {place}")
        if attempts.is_superseded(folder, record):
            raise Superseded
        with suppress(FileNotFoundError):
            os.unlink(reserve)
        if failure and failure.status == "crashed" and failure.log:
            shared_crashes.note_crash(job, record, failure.log, self.call)
        return attempts.end(job, record, failure)

    def _blame_the_cluster(self, folder: str, failure: Failure | None) -> Failure | None:
        """Even after status 0: the case or its logs may have been cut short."""
        if self.allocation and (ending := endings.of_own_job(self.allocation, self.children, bool(failure))):
            self.allocation_ends = True
            return ending
        self.children.wait(0)
        if number := self.children.interrupted:
            return Failure("lost", f"the job was stopped by {faults.signal_name(number)}")
        cut = self.children.output.fault
        return faults.full_disk(folder, suspicious=bool(failure)) or (Failure("lost", cut) if cut else None)

    def _new_record(self, job: Job, tries: int) -> Attempt:
        record = attempts.new_attempt(job, self.path, tries)
        record["commit"] = self.job_file["commit"]
        record["programs"] = {path: program["sha256"] for path, program in job["programs"].items()}
        record["host"] = os.uname().nodename
        record["nodes"] = [self.allocation.this_node() if self.allocation else record["host"]]
        if self.allocation:
            record["job"] = self.allocation.label
        return record


def _update(job: Job, record: Attempt) -> None:
    if attempts.is_superseded(job["folder"], record):
        raise Superseded
    attempts.save(job, record)


def guarded(work: Callable[[Children], int]) -> int:
    """Runs `work` in a second process, so that whichever of the two is killed, the other ends the ranks."""
    system.adopt_orphans()
    lifeline, held = os.pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    worker = os.fork()
    if not worker:
        status = 1
        try:
            os.close(held)
            os.setsid()  # A SIGKILL for the caller's process group must leave one of the two alive.
            status = work(Children(lifeline))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)

    def forward(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(worker, number)

    for number in STOP_SIGNALS:
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    if code:
        Children().end(grace=0)
    return code if code >= 0 else 128 - code
