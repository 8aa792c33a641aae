"""Keeps calls from overlapping, and leaves a cleaner behind in case this process is killed."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from traingate.errors import UserError
from traingate.records.build_folder import call_folder
from traingate.records.plan import Plan
from traingate.records.results_folder import open_build
from traingate.workflow.call import CALL_VARIABLE
from traingate.workflow.claims import (
    Claim,
    claim_path,
    is_alive,
    is_running,
    new_claim,
    read_claims,
    take,
    this_machine,
)
from traingate.workflow.progress import say
from traingate.workflow.stop import RESERVE, clean_up_after

CLEANER_SECONDS = 300
RESERVE_BYTES = 4_000_000


class Guard:
    def __init__(self, plan: Plan, whole_folder: bool) -> None:
        """Refuses to start beside another call: on this build, or anywhere in its results folder."""
        self.plan, self.whole_folder = plan, whole_folder
        self.call = call_folder(plan)
        self.results = Path(plan["folder"]).parent
        self.path = claim_path(self.results, plan["call"])
        self.cleaner = _start_cleaner(self.call)
        try:
            self._claim()
            self._recover()
            open_build(self.call.parents[1])
            self.call.mkdir(parents=True, exist_ok=True)
            disk = os.statvfs(self.call)
            (self.call / RESERVE).write_bytes(bytes(min(RESERVE_BYTES, disk.f_bavail * disk.f_frsize // 8)))
        except BaseException:
            self.release()
            raise

    def refresh(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def release(self, all_ended: bool = True) -> None:
        """If jobs may be left, the claim stays for the next call to deal with."""
        with contextlib.suppress(OSError):
            (self.call / RESERVE).unlink(missing_ok=True)
            if all_ended:
                self.path.unlink(missing_ok=True)
        self.cleaner.kill()
        self.cleaner.communicate()

    def _conflicts(self, claim: Claim) -> bool:
        return claim["call"] != self.plan["call"] and (
            self.whole_folder or claim["build"] == self.plan["build"]
        )

    def _claim(self) -> None:
        claim = new_claim(self.plan["build"], self.plan["call"], self.cleaner.pid)
        if (rival := take(self.results, claim, self._conflicts)) is None:
            return
        raise UserError(
            f"{self.results}: the build {rival['build']} is still running (process {rival['controller'][0]} "
            f"on {rival['host']}); wait for it, stop it, or use another results folder"
        )

    def _recover(self) -> None:
        for dead in filter(self._conflicts, read_claims(self.results)):
            if is_running(self.results, dead):
                continue  # It came after us, and is about to step back.
            say(f"The last call of build {dead['build']} was killed; ending what it left.")
            give_up = time.monotonic() + CLEANER_SECONDS
            while (
                dead["machine"] == this_machine() and is_alive(dead["cleaner"]) and time.monotonic() < give_up
            ):
                time.sleep(0.05)
            if not clean_up_after(self.results / dead["build"] / "calls" / dead["call"]):
                raise UserError(
                    f"the scheduler does not confirm that the jobs of build {dead['build']} have ended; "
                    f"if they have, delete {claim_path(self.results, dead['call'])}"
                )


def _start_cleaner(call: Path) -> subprocess.Popen[bytes]:
    """A shell that sleeps on a pipe, which closes however this process dies."""
    clean = [sys.executable, "-P", "-m", "traingate.workflow.stop", str(call)]
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; exec "$@"', "traingate-cleaner", *clean],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name != CALL_VARIABLE},
        start_new_session=True,
    )
