"""Children write to pipes, and we write their logs. So a failed write is seen, whatever the child does."""

from __future__ import annotations

import os
import select
import time

_DRAIN_SECONDS = 1.0  # A daemon that outlives a stage may never fall silent.
_GATHER_SECONDS = 0.005  # Waking for each line would take CPU time from the trainer.
_TRICKLE_BYTES = 2**13


class Output:
    def __init__(self) -> None:
        self.fault = ""  # why a log is not whole
        self._logs: dict[int, tuple[int, str]] = {}  # by the pipe's reading end
        self._poll = select.poll()
        self._largest = 0  # of the chunks copied last

    def open(self, path: str) -> int:
        """The end of a new pipe for a child to write to."""
        log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        reader, writer = os.pipe()
        self._logs[reader] = log, path
        self._poll.register(reader, select.POLLIN)
        return writer

    def copy_until(self, wakers: list[int], seconds: float) -> list[int]:
        """Copies output until the time is up, a write fails, or some of `wakers` are ready. Returns those."""
        end, fault = time.monotonic() + seconds, self.fault
        for waker in wakers:
            self._poll.register(waker, select.POLLIN)
        try:
            while True:
                ready = self._copy(max(end - time.monotonic(), 0))
                woken = [waker for waker in wakers if waker in ready]
                if woken or self.fault != fault or time.monotonic() >= end:
                    return woken
                if self._largest < _TRICKLE_BYTES:
                    select.select(wakers, [], [], _GATHER_SECONDS)
        finally:
            for waker in wakers:
                self._poll.unregister(waker)

    def drain(self) -> None:
        """After the children have ended: what they wrote last is still in the pipes."""
        give_up = time.monotonic() + _DRAIN_SECONDS
        self._copy(0)
        while self._copy(0) and time.monotonic() < give_up:
            pass

    def leave_heir(self) -> int:
        """A process that drains the pipes if this one is killed, as MPI_Abort has it. Returns its id."""
        lifeline, held = os.pipe()
        if pid := os.fork():
            os.close(lifeline)
            return pid
        try:
            os.setsid()
            os.close(held)
            os.read(lifeline, 1)
            self.drain()
        finally:
            os._exit(0)

    def _copy(self, seconds: float) -> list[int]:
        ready = [number for number, _ in self._poll.poll(1000 * seconds)]
        self._largest = 0
        for reader in (number for number in ready if number in self._logs):
            log, path = self._logs[reader]
            chunk = os.read(reader, 2**20)
            self._largest = max(self._largest, len(chunk))
            try:
                if not chunk:
                    self._forget(reader)
                    os.close(log)  # NFS may report a full disk only now.
                while chunk:
                    chunk = chunk[os.write(log, chunk) :]
            except OSError as error:
                self.fault = self.fault or f"{os.path.basename(path)} is cut short: {error.strerror}"
        return ready

    def _forget(self, reader: int) -> None:
        self._poll.unregister(reader)
        del self._logs[reader]
        os.close(reader)
