"""Ends a call that will not end by itself, and reports what it left.

`python -m traingate.workflow.stop CALL_FOLDER` is what the cleaner runs when the controller was killed.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from traingate.errors import UserError
from traingate.launch.private import case_files
from traingate.launch.runner import STOPPED
from traingate.records.files import read_json
from traingate.records.summary import Summary
from traingate.workflow.call import CALL_VARIABLE
from traingate.workflow.call_files import PLAN, REPORT, SUMMARY
from traingate.workflow.claims import claim_path, identify
from traingate.workflow.startup import report_failed_start
from traingate.workflow.steps import finish, read_summary
from traingate.workflow.submitted import cancel_all

RESERVE = "reserve"  # a file in the call's folder that keeps room for the report
GRACE_SECONDS = 15


def is_planned(call: Path) -> bool:
    return (call / PLAN).exists()


def is_reported(call: Path) -> bool:
    return (call / REPORT).exists()


def stop_work(call: Path) -> bool:
    """Whether everything is known to have ended."""
    with contextlib.suppress(OSError):
        (call / STOPPED).touch()
    answered = cancel_all(call)
    end_processes(call.name)
    for job_file in call.glob("jobs/*/*.json"):
        with contextlib.suppress(OSError, UserError):
            for case in read_json(job_file)["cases"]:
                case_files.remove(case["folder"])
    return answered and cancel_all(call)  # A submit command may have been under way.


def conclude(call: Path, reason: str) -> Summary | None:
    """The call's summary, judged now if the workflow did not get that far. None if it never began."""
    build = call.parents[1]
    (call / RESERVE).unlink(missing_ok=True)
    if is_reported(call):
        return read_summary(call / SUMMARY)
    if is_planned(call):
        return finish(build, f"incomplete: {reason}")
    report_failed_start(build.parent, build.name, reason)
    return None


def failed_step(call: Path, otherwise: str = "Snakemake ended before the build was judged") -> str:
    """Why the build ended early, from the last words of the newest step that had any."""
    with contextlib.suppress(OSError):
        for log in sorted(call.glob("logs/**/*.log"), key=lambda log: -log.stat().st_mtime):
            lines = log.read_text(errors="replace").strip().splitlines()
            if lines and (step := log.relative_to(call / "logs").parts[0].removesuffix(".log")) != "prepare":
                return f"the step {step} failed: {lines[-1].removeprefix('traingate: ')} (see {log})"
        if not is_planned(call):
            lines = (call / "snakemake.log").read_text(errors="replace").strip().splitlines()
            return "\n".join(["Snakemake did not start the build:", *lines[-20:]])
    return otherwise


def clean_up_after(call: Path) -> bool:
    """For a call whose controller is dead. Its claim stays until its jobs are known to be gone."""
    if not stop_work(call):
        return False
    build = call.parents[1]
    with contextlib.suppress(OSError, UserError):
        if is_planned(call) and read_json(build / "plan.json")["call"] == call.name:
            conclude(call, "the controller was killed")
    claim_path(build.parent, call.name).unlink(missing_ok=True)
    return True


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


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if clean_up_after(folder) and folder.exists() and not is_planned(folder):
        conclude(folder, "the controller was killed")
