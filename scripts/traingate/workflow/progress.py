"""One line for each case that ends, and a heartbeat while none does: CI takes silence for a hang."""

import contextlib
import os
import threading
import time
from collections import Counter
from functools import cached_property

from traingate.launch import attempts
from traingate.records.build_folder import call_folder, jobs_of
from traingate.records.job import Job
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor
from traingate.records.summary import describe
from traingate.report.words import one_line
from traingate.workflow import submitted

HEARTBEAT_SECONDS = 30
terminal = 1  # where `say` writes; it moves while Snakemake's own output goes to a log


def say(line: str) -> None:
    """A closed terminal or a full log file must not stop the build."""
    with contextlib.suppress(OSError):
        os.write(terminal, f"{line}\n".encode(errors="replace"))


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.call = plan, call_folder(plan)
        self.names = {
            case["job"]["folder"]: f"{suite['name']} {describe(case['params'])}".strip()
            for suite in plan["suites"]
            for case in suite["cases"]
            if case["job"]
        }
        self.waiting = {job["folder"]: job for jobs in jobs_of(plan) for job in jobs}
        self.seen = {folder: _version(folder) for folder in self.waiting}
        self.said: set[tuple[str, float, int]] = set()
        self.total = len(self.waiting)
        self.began = self.last_line = time.monotonic()
        say(f"Build {plan['build']} on {plan['site']}: {self.total} to train")
        for note in plan.get("notes", ()):
            say(note)
        self._lock = threading.Lock()

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor.of_plan(self.plan)

    def update(self) -> float:
        """Returns the pause until the next update, which is longer where looking is slow."""
        began = time.monotonic()
        with self._lock:
            for folder, job in list(self.waiting.items()):
                if "conductor" in job:
                    with contextlib.suppress(OSError):  # Listing a folder makes NFS look again.
                        os.listdir(folder)
                if (version := _version(folder)) != self.seen[folder]:
                    self.seen[folder] = version
                    self._show(job)
        pause = min(max(0.5, 30 * (time.monotonic() - began)), HEARTBEAT_SECONDS)
        # A wait of days should not bury the log: the beat slows to one in five minutes.
        if began - self.last_line >= min(max(HEARTBEAT_SECONDS, (began - self.began) / 20), 300):
            self._print(self.heartbeat())
        return pause

    def _show(self, job: Job) -> None:
        record = attempts.own_attempt(job)
        if record is None:
            return
        for number, text in enumerate(record.get("said", [])):
            if (key := (job["folder"], record["started"], number)) not in self.said:
                self.said.add(key)
                text = self._redactor.hide(text)
                self._print(f"{one_line(self.names[job['folder']])}: {text}" if self.total > 1 else text)
        if record["status"] == "running":
            return
        if attempts.is_settled(job, record.get("job_file", ""), record):
            del self.waiting[job["folder"]]
        count = f"{self.total - len(self.waiting):>{len(str(self.total))}}/{self.total}"
        seconds = (record["ended"] or record["started"]) - record["started"]
        name = one_line(self.names[job["folder"]])
        reason = f": {one_line(self._redactor.hide(record['reason']))}" if record["reason"] else ""
        self._print(f"[{count}] {record['status']:<7} {name} ({seconds:.1f} s){reason}")

    def heartbeat(self) -> str:
        minutes = (time.monotonic() - self.began) / 60
        line = (
            f"Waiting, after {minutes:.1f} min: {self.total - len(self.waiting)} of {self.total} have ended"
        )
        if not (scheduler := submitted.scheduler_of(self.call)):
            return line
        if (jobs := submitted.unfinished(self.call)) is None:
            return f"{line}; {scheduler.title} does not answer"
        states = Counter(
            f"{kind} ({why})" if why and kind == "queued" else kind for kind, why in jobs.values()
        )
        return f"{line}; {scheduler.title} jobs: {', '.join(f'{n} {s}' for s, n in states.items()) or 'none'}"

    def _print(self, line: str) -> None:
        say(line)
        self.last_line = time.monotonic()


def _version(folder: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(os.path.join(folder, "record.json"))
    except OSError:
        return None
    return stat.st_ino, stat.st_mtime_ns
