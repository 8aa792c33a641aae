"""See a launch to its end: by itself, by a crash, by a time limit or by a signal."""

from __future__ import annotations

import time

from traingate.launch import faults
from traingate.launch.failure import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from traingate.launch.children import Children
    from traingate.launch.launch import Launch

_SETTLE = 0.3  # seconds: the rank that caused a crash may be slower to exit than the peer that noticed
_DISK_SECONDS = 0.5


class Watch:
    def __init__(self, launch: Launch, children: Children, objection: Callable[[], Failure | None]) -> None:
        """`objection` gives a reason to end the launch early."""
        self.objection = objection
        self.launch = launch
        self.children = children
        self.seconds = 0.0  # not counting the wait for CPUs

    def until_ended(self, seconds: float, limit: str, silence: float | None) -> Failure | None:
        """Returns a timeout or a full disk, if there was one. Processes may still be alive."""
        launch, children = self.launch, self.children
        # Only shims, silence and the disk need looking after; a child's end wakes us at once.
        pause = max(0.1, len(launch.members) / 200) if launch.shimmed else _DISK_SECONDS
        if silence:
            pause = min(pause, max(silence / 10, 0.05))
        started = heard = looked = time.monotonic()
        size = 0
        while True:
            now = time.monotonic()
            launch.read_mail()
            if launch.queued():
                started = heard = now
            self.seconds = now - started
            if children.interrupted or launch.finished():
                return None
            if failure := self.objection():
                return failure
            if now - looked >= _DISK_SECONDS:  # The trainer's own files pass through no pipe of ours.
                looked = now
                if full := faults.full_disk(launch.folder, suspicious=False):
                    return full
            if children.output.fault or faults.culprits(launch.members):
                while not launch.finished() and (left := now + _SETTLE - time.monotonic()) > 0:
                    children.wait(left)
                return None
            if self.seconds >= seconds:
                return self._timeout(f"timed out after {limit}")
            if silence:
                if (latest := launch.output_size()) != size:
                    size, heard = latest, now
                elif now - heard >= silence:
                    return self._timeout(f"silent for {silence:g} s")
            children.wait(min(pause, seconds - self.seconds))

    def _timeout(self, reason: str) -> Failure:
        ranks = [member for member in self.launch.ranks if not member.process["server"]]
        running = [member for member in ranks if member.starts and not member.ended()]
        running = running or [member for member in self.launch.members if not member.ended()]
        names = faults.listed([member.process["name"] for member in running], ", ")
        return Failure("timeout", f"{reason}; still running: {names}", running[0].process["log"])
