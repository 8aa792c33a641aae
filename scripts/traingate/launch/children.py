"""Start processes, wait for them without polling, and end them with all that they started."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from traingate.launch import system
from traingate.launch.output import Output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from traingate.launch.shapes import Ending

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
GRACE = 2.0  # seconds from SIGTERM to SIGKILL; well within a scheduler's own


class Children:
    """Every child of this process. It takes over the signal handlers, so a process has only one."""

    def __init__(self, lifeline: int | None = None) -> None:
        """`lifeline` is a pipe whose closing means that the parent was killed."""
        self.interrupted = 0  # the signal that told this process to stop
        self.peak_mb: float | None = None
        self.output = Output()
        self.readers: dict[int, Callable[[], None]] = {}  # called whenever their pipe has something to read
        self._helpers: set[int] = set()
        self._running: dict[int, Ending] = {}
        self._floor_mb = 0.0
        self._oom_kills = 0
        self._lifeline = [] if lifeline is None else [lifeline]
        self._wake, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._interrupt)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [*STOP_SIGNALS, signal.SIGCHLD])
        system.adopt_orphans()

    def _interrupt(self, number: int, _frame: object = None) -> None:
        self.interrupted = self.interrupted or number

    def start_measuring(self) -> None:
        self.peak_mb = None
        self._oom_kills = system.out_of_memory_kills()
        # A child's peak counts the copy of this process that it began as, so a smaller one is unknown.
        self._floor_mb = system.resident_mb() + 1

    def start(
        self,
        command: list[str],
        env: dict[str, str],
        cwd: str,
        log: str,
        pipes: tuple[int, int] | None = None,
    ) -> Ending:
        """The result is filled in when the process ends; until then its time is 0.

        A process with `pipes` for its input and output is a helper of ours, which outlives launches.
        """
        ending: Ending = {
            "code": 0,
            "error": "",
            "stopped": False,
            "out_of_memory": False,
            "peak_mb": None,
            "time": 0,
        }
        output = self.output.open(log)
        try:
            pid, error = _spawn(command, env, cwd, output, pipes)
            if error:
                ending.update({"code": 127, "error": error, "time": time.time()})
                os.write(output, f"traingate: {error}\n".encode(errors="replace"))
            else:
                self._running[pid] = ending
                self._helpers |= {pid} if pipes else set()
        finally:
            os.close(output)
        return ending

    def wait(self, seconds: float) -> None:
        """Returns early when a child ends, a signal comes or a log cannot be written."""
        ready = self.output.copy_until([self._wake, *self._lifeline, *self.readers], min(seconds, 3600))
        if self._wake in ready:
            os.read(self._wake, 4096)
        if self._lifeline and self._lifeline[0] in ready:
            self._lifeline = []
            self._interrupt(signal.SIGKILL)
        self._reap()
        for pipe in self.readers.keys() & ready:
            self.readers[pipe]()

    def helpers(self) -> frozenset[int]:
        return frozenset(self._helpers)

    def _reap(self) -> bool:
        """Whether any child is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid in self._helpers:
                self._helpers.remove(pid)
            elif (peak := usage.ru_maxrss / 1024) > self._floor_mb:
                self.peak_mb = max(self.peak_mb or 0, round(peak, 1))
            if ending := self._running.pop(pid, None):
                code = ending["code"] = os.waitstatus_to_exitcode(status)
                ending["time"] = time.time()
                ending["stopped"] |= bool(self.interrupted)
                if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
                    ending["out_of_memory"] = system.out_of_memory_kills() > self._oom_kills

    def survivors(self) -> frozenset[int]:
        return frozenset(system.descendants() if self._reap() else ())

    def end(self, spared: frozenset[int] = frozenset(), grace: float = GRACE) -> None:
        """SIGTERM and then SIGKILL for every descendant but the spared. Then their logs are complete."""
        if self._reap():
            self._kill(spared, grace)
        self.output.drain()

    def _kill(self, spared: frozenset[int], grace: float) -> None:
        for pid, ending in self._running.items():
            ending["stopped"] |= pid not in spared
        kill_at = time.monotonic() + grace
        warned: set[int] = set()
        # A process stuck in a dead file system cannot be killed, and must not hold up the record.
        while time.monotonic() < kill_at + 10:
            alive = system.descendants(spared)
            if not alive:
                break
            late = time.monotonic() >= kill_at
            for pid in [pid for pid in alive if late or pid not in warned]:  # parents first
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
            warned.update(alive)
            self.wait(0.05)
        self._reap()


def _spawn(
    command: list[str], env: dict[str, str], cwd: str, output: int, pipes: tuple[int, int] | None
) -> tuple[int, str]:
    program: str | None = command[0]
    if "/" not in command[0]:
        import shutil

        program = shutil.which(command[0], path=env.get("PATH") or None)
    if program is None:
        return 0, f"{command[0]}: command not found"
    reader, writer = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    pid = os.fork()
    if not pid:
        culprit = cwd
        try:
            os.setsid()
            system.signal_at_parents_death(signal.SIGKILL)
            for number in (*STOP_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.dup2(pipes[0] if pipes else os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(pipes[1] if pipes else output, 1)
            os.dup2(output, 2)
            os.chdir(cwd)
            culprit = command[0]
            os.execve(program, command, env)
        except (OSError, ValueError) as error:
            os.write(writer, f"{culprit}: {getattr(error, 'strerror', error)}".encode(errors="replace"))
        finally:
            os._exit(127)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.close(writer)
    with open(reader, "rb", buffering=0) as errors:
        return pid, errors.readall().decode()
