"""A case's attempts: the newest is in the case's folder, and each earlier one whole in attempts/N/."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from traingate.errors import UserError
from traingate.launch.private import case_files
from traingate.records.files import read_json, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.failure import Failure
    from traingate.launch.shapes import Attempt
    from traingate.records.job import Job, JobFile

SETTLED = ("ok", "crashed", "timeout")  # the trainer's own outcomes, which are never tried again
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


def own_attempt(job: Job) -> Attempt | None:
    """The newest, if it is of the case as it is planned now."""
    record = read_attempt(job["folder"])
    return record if record and record["fingerprint"] == job["fingerprint"] else None


def tries(record: Attempt | None, job_file: str) -> int:
    return record["tries"] if record and record.get("job_file") == job_file else 0


def is_settled(job: Job, job_file: str, record: Attempt | None) -> bool:
    """Whether the case has an outcome, or is lost with no retry left. Nothing else decides on a retry."""
    if record is None or record["status"] == "running":
        return False
    return record["status"] in SETTLED or tries(record, job_file) > job["retries"]


def save(job: Job, record: Attempt) -> None:
    write_json(os.path.join(job["folder"], "record.json"), record, private=True)


def end(job: Job, record: Attempt, failure: Failure | None) -> Attempt:
    case_files.remove(job["folder"])
    record.update({"status": "ok", "ended": time.time()})
    if failure:
        record.update({"status": failure.status, "reason": failure.reason, "failed_log": failure.log})
        for stage in record["stages"][-1:] if failure.status == "lost" else ():
            stage.update({"status": "lost", "reason": failure.reason})  # whatever its ranks exited with
    save(job, record)
    return record


def never_began(job: Job, job_file: str, tries: int, reason: str) -> Attempt:
    set_aside(job["folder"])
    record = new_attempt(job, job_file, tries)
    record.update({"status": "lost", "reason": reason, "ended": record["started"]})
    save(job, record)
    return record


def link_output(job_file: JobFile) -> None:
    """Tells Snakemake that the job's cases are settled."""
    if "output" in job_file:
        link(job_file["output"], os.path.join(job_file["cases"][0]["folder"], "record.json"))


def link(path: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    with suppress(FileExistsError):
        os.symlink(os.path.relpath(target, folder), path)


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
    case_files.remove(folder)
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
