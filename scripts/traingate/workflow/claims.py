"""The lock on a build or on prepared data: a small file for each holder, since file locks fail on NFS."""

import contextlib
import os
import random
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

from traingate.errors import UserError
from traingate.records.files import read_json, write_json

# A claim from another machine counts for this long after its last refresh.
STALE_SECONDS = 300


class Claim(TypedDict):
    build: str
    call: str
    host: str
    machine: str
    controller: tuple[int, str]  # process id and start time
    cleaner: tuple[int, str]  # the process that stops the call if the controller is killed


def claim_path(results: Path, call: str) -> Path:
    return results / ".running" / f"{call}.json"


def read_claims(results: Path) -> Iterator[Claim]:
    for path in sorted((results / ".running").glob("*.json")):
        with contextlib.suppress(FileNotFoundError, UserError):
            claim = read_json(path)
            if claim.keys() >= Claim.__required_keys__:
                yield claim


def take(results: Path, claim: Claim, conflicts: Callable[[Claim], bool]) -> Claim | None:
    """Returns a running rival, or None once the claim is ours.

    Claim first and look second: of two that start together, at least one sees the other.
    """
    for _ in range(4):
        write_json(claim_path(results, claim["call"]), claim)
        others = (other for other in read_claims(results) if other["call"] != claim["call"])
        rival = next((other for other in others if conflicts(other) and is_running(results, other)), None)
        if rival is None:
            break
        claim_path(results, claim["call"]).unlink()
        time.sleep(random.uniform(0, 0.2))  # If both stepped back, one now goes first.
    return rival


def new_claim(build: str, call: str, cleaner: int) -> Claim:
    host, me = socket.gethostname(), identify(os.getpid())
    return Claim(
        build=build, call=call, host=host, machine=this_machine(), controller=me, cleaner=identify(cleaner)
    )


def this_machine() -> str:
    """Process ids mean the same wherever this is equal. Containers may share a name, but not process 1."""
    return f"{socket.gethostname()} {identify(1)[1]}"


def identify(pid: int) -> tuple[int, str]:
    """The id and start time of a process, since ids are reused. The time is empty once it has ended."""
    import psutil

    try:
        booted, process = psutil.boot_time(), psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return pid, ""
        return pid, f"{process.create_time() - booted:.2f}"  # since boot, which no change of the clock moves
    except psutil.Error:
        return pid, ""


def is_alive(process: tuple[int, str]) -> bool:
    pid, started = process
    return bool(started) and identify(pid)[1] == started


def is_running(results: Path, claim: Claim) -> bool:
    if claim["machine"] == this_machine():
        return is_alive(claim["controller"])
    path = claim_path(results, claim["call"])
    try:
        os.utime(path.parent)  # Both times then come from the file server's clock.
        return path.parent.stat().st_mtime - path.stat().st_mtime < STALE_SECONDS
    except FileNotFoundError:
        return False
