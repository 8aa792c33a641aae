"""Watches over a call from inside Snakemake. However it ends, it leaves a true report and no job."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import ClassVar

import psutil

from traingate.errors import UserError
from traingate.records.build_folder import call_folder
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor
from traingate.records.summary import Summary
from traingate.workflow import submitted
from traingate.workflow.guard import Guard
from traingate.workflow.progress import Progress, say
from traingate.workflow.stop import conclude, failed_step, is_reported, stop_work

STALL_SECONDS = 300


class Supervisor:
    running: ClassVar["Supervisor | None"] = None

    def __init__(self, plan: Plan, alone: bool = False) -> None:
        """`alone` is for `traingate run`: the workflow and the results folder are this build's only."""
        self.call, self.alone = call_folder(plan), alone
        self.deadline = plan["settings"]["deadline"]
        self.reason = ""
        self.was_stopped = self.has_ended = False
        self.summary: Summary | None = None
        self.guard = Guard(plan, whole_folder=alone)
        self.progress = Progress(plan)
        self._handlers = contextlib.ExitStack()
        self._over = threading.Event()
        self._idle_at_size: int | None = None
        Supervisor.running = self
        atexit.register(self.end)
        self.listen()
        threading.Thread(target=self._watch, daemon=True).start()

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers.enter_context(on_stop_signals(self._stop))

    def _stop(self, reason: str) -> None:
        """Left to itself, Snakemake waits for local jobs, and after SIGTERM for the cluster's too."""
        if not (self.was_stopped or self.has_ended):
            self.was_stopped, self.reason = True, self.reason or reason
            stop_work(self.call)
            raise KeyboardInterrupt

    def _watch(self) -> None:
        looked, pause = time.monotonic(), 0.5
        while not self._over.wait(pause) and not self.reason:
            self.guard.refresh()
            pause = self.progress.update()
            if self.deadline and time.monotonic() - self.progress.began >= self.deadline:
                self._interrupt(f"the build reached its deadline of {self.deadline:g} s")
            elif self.alone and time.monotonic() - looked >= STALL_SECONDS:
                looked = time.monotonic()
                if self._has_stalled():
                    self._interrupt(f"Snakemake hung: it had no job, and did nothing, for {STALL_SECONDS} s")

    def _interrupt(self, reason: str) -> None:
        self.reason = reason
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _has_stalled(self) -> bool:
        """Two looks that find no job, with no log line between them, are a hang."""
        if not (self.call / "snakemake.log").exists():
            return False
        busy = len(psutil.Process().children()) > 1 or submitted.unfinished(self.call) != {}  # 1: the cleaner
        before = self._idle_at_size
        self._idle_at_size = None if busy else os.path.getsize(self.call / "snakemake.log")
        return before is not None and before == self._idle_at_size

    def end(self) -> Summary | None:
        """Ends what is left, and judges the build if the workflow did not get that far."""
        if self.has_ended:
            return self.summary
        self.has_ended = True
        self._over.set()
        all_ended = False
        try:
            self.progress.update()
            # A submit command that timed out may have queued its job all the same.
            all_ended = submitted.cancel_all(self.call) if is_reported(self.call) else stop_work(self.call)
            if not all_ended:
                say(
                    "The scheduler does not confirm that the jobs have ended; the next call will cancel them."
                )
            self.reason = self.reason or ("" if is_reported(self.call) else failed_step(self.call))
            self.summary = conclude(self.call, self.reason)
        except (OSError, UserError) as error:
            self.reason = f"{self.reason}; the report says only that it is incomplete: {error}"
        finally:
            self.guard.release(all_ended)
            self._handlers.close()
            Supervisor.running = None
        if not self.alone:
            self.print_verdict()
        return self.summary

    def print_verdict(self) -> None:
        from traingate.report.terminal import print_verdict

        with contextlib.suppress(OSError):  # The terminal may be gone.
            if self.summary:
                print_verdict(self.summary, self.call.parents[1] / "report.html")
            else:
                print(Redactor.of_plan(self.guard.plan).hide(f"traingate: {self.reason}"), file=sys.stderr)


@contextlib.contextmanager
def on_stop_signals(stop: Callable[[str], None]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)

    def handle(number: int, _frame: object) -> None:
        stop(f"the build was stopped by {signal.Signals(number).name}")

    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
