"""Ends a call that will not end by itself, and reports what it left.

`python -m traingate.workflow.stop CALL_FOLDER` is what the cleaner runs when the controller was killed.
"""

import contextlib
import sys
from pathlib import Path

from traingate.errors import UserError
from traingate.launch import private_files
from traingate.launch.runner import STOPPED
from traingate.records.files import read_json
from traingate.records.summary import Summary
from traingate.workflow.claims import claim_path
from traingate.workflow.finish import finish
from traingate.workflow.order import ORDER
from traingate.workflow.processes import end_processes
from traingate.workflow.startup import report_failed_start
from traingate.workflow.submitted import cancel_all

RESERVE = "reserve"  # a file in the call's folder that keeps room for the report


def is_planned(call: Path) -> bool:
    return (call / ORDER["plan"]).exists()


def is_reported(call: Path) -> bool:
    return (call / ORDER["report"]).exists()


def stop_work(call: Path) -> bool:
    """Whether everything is known to have ended."""
    with contextlib.suppress(OSError):
        (call / STOPPED).touch()
    answered = cancel_all(call)
    end_processes(call.name)
    for job_file in call.glob("jobs/*/*.json"):
        with contextlib.suppress(OSError, UserError):
            for case in read_json(job_file)["cases"]:
                private_files.remove(case["folder"])
    return answered and cancel_all(call)  # A submit command may have been under way.


def conclude(call: Path, reason: str) -> Summary | None:
    """The call's summary, judged now if the workflow did not get that far. None if it never began."""
    build = call.parents[1]
    (call / RESERVE).unlink(missing_ok=True)
    if is_reported(call):
        summary: Summary = read_json(call / ORDER["archive"])["summary"]
        return summary
    if is_planned(call):
        return finish(build, f"incomplete: {reason}")
    report_failed_start(build.parent, build.name, reason)
    return None


def failed_step(call: Path) -> str:
    """Why Snakemake gave up, from the last words of the newest step that had any."""
    with contextlib.suppress(OSError):
        for log in sorted(call.glob("logs/**/*.log"), key=lambda log: -log.stat().st_mtime):
            lines = log.read_text(errors="replace").strip().splitlines()
            if lines and (step := log.relative_to(call / "logs").parts[0].removesuffix(".log")) != "prepare":
                return f"the step {step} failed: {lines[-1].removeprefix('traingate: ')} (see {log})"
        if not is_planned(call):
            lines = (call / "snakemake.log").read_text(errors="replace").strip().splitlines()
            return "\n".join(["Snakemake did not start the build:", *lines[-20:]])
    return "Snakemake ended before the build was judged"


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


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if clean_up_after(folder) and folder.exists() and not is_planned(folder):
        conclude(folder, "the controller was killed")
