"""What a case keeps only while it runs: the user's rows, as the probe recorded them."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.records.job import Job

_ROWS = "work/.replay"
_KEEP = "keep"  # a file among the rows, so that whoever tidies up after a killed runner knows


def create(job: Job) -> None:
    rows = os.path.join(job["folder"], _ROWS)
    if any(os.path.basename(rows) in (stage["env"].get("TRAINGATE_PROBE") or "") for stage in job["stages"]):
        os.mkdir(rows, 0o700)
        if job.get("keep_rows"):
            open(os.path.join(rows, _KEEP), "x").close()


def remove(folder: str) -> None:
    rows = os.path.join(folder, _ROWS)
    if os.path.isdir(rows) and not os.path.exists(os.path.join(rows, _KEEP)):
        import shutil

        shutil.rmtree(rows, ignore_errors=True)
