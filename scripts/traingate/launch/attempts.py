"""A case's attempts: the newest is in the case's folder, and each earlier one whole in attempts/N/."""

from __future__ import annotations

import os
import time

from traingate.errors import UserError
from traingate.records.files import read_json, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Attempt
    from traingate.records.job import Job

SETTLED = ("ok", "crashed", "timeout")
JUDGED = "judged.json"  # in an earlier attempt that ended well: how its checks failed
ENDED_UNSEEN = "the job was ended from outside before it could record why"


def new_attempt(job: Job, job_file: str, tries: int) -> Attempt:
    """The record of a case's next attempt, with nothing yet of where it runs."""
    earlier = earlier_endings(job["folder"])
    return {
        "fingerprint": job["fingerprint"],
        "status": "running",
        "reason": "",
        "attempt": len(earlier) + 1,
        "earlier": earlier,
        "commit": None,
        "programs": {},
        "host": "",
        "nodes": [],
        "slurm_job": None,
        "started": time.time(),
        "ended": None,
        "stages": [],
        "failed_log": None,
        "job_file": job_file,
        "tries": tries,
    }


def read_attempt(folder: str) -> Attempt | None:
    """None where there is no whole record."""
    try:
        record: Attempt = read_json(os.path.join(folder, "record.json"))
    except (OSError, UserError):
        return None
    return record if {"fingerprint", "status", "reason"} <= record.keys() else None


def _numbers(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(os.path.join(folder, "attempts")) if name.isdecimal())
    except FileNotFoundError:
        return []


def set_aside(folder: str | os.PathLike[str], failed: str = "") -> None:
    """Moves the newest attempt, if any, so that the next starts with no record, log or checkpoint.

    `failed` is what judging found wrong with it, which its record does not know.
    """
    folder = os.fspath(folder)
    # The record goes first: if this is cut short, no record vouches for logs that are gone.
    names = [name for name in ("record.json", "logs", "work") if os.path.lexists(os.path.join(folder, name))]
    if names:
        target = os.path.join(folder, "attempts", str(max(_numbers(folder), default=0) + 1))
        os.makedirs(target)
        if failed:
            write_json(os.path.join(target, JUDGED), {"failed": failed})
        for name in names:
            os.rename(os.path.join(folder, name), os.path.join(target, name))


def is_superseded(folder: str, own: Attempt) -> bool:
    """A runner can outlive its job on a node that was given up, while another attempt takes the folder."""
    found = read_attempt(folder)
    if found is None:
        return len(_numbers(folder)) >= own["attempt"]
    return (found.get("started"), found["status"]) != (own["started"], "running")


def earlier_endings(folder: str) -> list[str]:
    return [_ending(os.path.join(folder, "attempts", str(number))) for number in _numbers(folder)]


def _ending(attempt: str) -> str:
    record = read_attempt(attempt)
    if record is None or record["status"] == "running":
        return f"lost: {ENDED_UNSEEN}"
    if record["status"] == "ok" and os.path.exists(judged := os.path.join(attempt, JUDGED)):
        return f"failed: {read_json(judged)['failed']}"
    return f"{record['status']}: {record['reason']}" if record["reason"] else record["status"]
