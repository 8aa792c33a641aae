"""Ends the processes of one call on this machine, even those whose parents are gone."""

import contextlib
import os
import time
from collections.abc import Iterable

import psutil

from traingate.workflow.call import CALL_VARIABLE
from traingate.workflow.claims import identify

GRACE_SECONDS = 15


def call_processes(call: str) -> set[psutil.Process]:
    """Those that inherited the call's variable, and their descendants."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if os.path.basename(process.environ().get(CALL_VARIABLE, "")) == call:
                found.add(process)
    for process in list(found):
        with contextlib.suppress(psutil.Error):
            if process.parent() not in found:
                found.update(process.children(recursive=True))
    return found - {psutil.Process()}


def end_processes(call: str) -> None:
    """Runners are asked first: one that saw its ranks die would record a crash, not a stop."""
    everyone = call_processes(call)
    asked = []
    for process in everyone:
        with contextlib.suppress(psutil.Error):
            if any(call in word for word in process.cmdline()):
                process.terminate()
                asked.append(process)
    _wait(asked, GRACE_SECONDS)
    everyone |= call_processes(call)
    for process in everyone:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _wait(everyone, 5)


def _wait(processes: Iterable[psutil.Process], seconds: float) -> None:
    give_up = time.monotonic() + seconds
    for process in processes:
        while identify(process.pid)[1] and time.monotonic() < give_up:
            time.sleep(0.02)
