"""`traingate run`: a build in this process, supervised from the start, with Snakemake's output in a log."""

import argparse
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from traingate import SNAKEFILE
from traingate.errors import UserError
from traingate.launch import RUNNER
from traingate.records.build_folder import call_folder, jobs_of
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor
from traingate.workflow import progress
from traingate.workflow.call import CALL_VARIABLE, DRAFT_KEY, runner_retries, write_draft
from traingate.workflow.call_files import JOB_FILE, labelled_jobs
from traingate.workflow.flags import only_looks, with_shipped_profiles
from traingate.workflow.start import start
from traingate.workflow.startup import report_failed_start
from traingate.workflow.steps import finish
from traingate.workflow.stop import failed_step
from traingate.workflow.supervisor import Supervisor


def run(plan: Plan, flags: list[str], given: argparse.Namespace | None) -> int:
    """The exit status: 0 only if the build passed, or if the flags were only to look."""
    if only_looks(given):
        return 2 if _snakemake(_command(plan, flags, given)) else 0
    call = call_folder(plan)
    try:
        supervisor = Supervisor(plan, alone=True)
    except (UserError, OSError) as error:
        report_failed_start(call.parents[2], "", str(error))
        raise
    try:
        with contextlib.suppress(KeyboardInterrupt):
            if flags or _needs_scheduling(plan):
                with _output_in(call / "snakemake.log"):
                    _snakemake(_command(plan, flags, given))
            else:
                _without_snakemake(plan, supervisor)
    finally:
        summary = supervisor.end()
        os.environ.pop(CALL_VARIABLE, None)
    with contextlib.suppress(OSError):  # The terminal may be gone.
        if warnings := (call / "logs/report.log").read_text(errors="replace"):
            sys.stderr.write(Redactor.of_plan(plan).hide(warnings))
    supervisor.print_verdict()
    if summary is None:
        return 1 if supervisor.was_stopped or (call / "plan.json").exists() else 2
    return 0 if summary["verdict"] == "pass" else 1


def _needs_scheduling(plan: Plan) -> bool:
    has_profile = "SNAKEMAKE_PROFILE" in os.environ or os.path.exists("profiles/default")
    overlap = len(plan["jobs"]) > 1 and not all(cases[0]["serial"] for cases in jobs_of(plan))
    return has_profile or overlap or bool(plan["preparations"])


def _without_snakemake(plan: Plan, supervisor: Supervisor) -> None:
    """Local jobs in turn, as in an audit: Snakemake, with a process for each step, would only cost time."""
    call = call_folder(plan)
    os.environ[CALL_VARIABLE] = str(call)
    try:
        start(plan)
        (call / "logs").mkdir()
        for (suite, case), cases in labelled_jobs(plan).items():
            command = [*RUNNER, str(call / JOB_FILE.format(suite=suite, case=case))]
            with open(call / "logs/train.log", "ab") as log:
                tries = range(runner_retries([cases]) + 1)
                if all(subprocess.call(command, stdout=log, stderr=log) for _ in tries):
                    supervisor.reason = failed_step(call, "the runner ended without a result")
                    return
        supervisor.progress.update()
        with _output_in(call / "logs/report.log"):
            finish(call.parents[1], "")
    except (UserError, OSError) as error:
        supervisor.reason = str(error)


def _command(plan: Plan, flags: list[str], given: argparse.Namespace | None) -> list[str]:
    command = ["--snakefile", str(SNAKEFILE), "--config", f"{DRAFT_KEY}={write_draft(plan)}"]
    # A call has a folder of its own, so Snakemake's locks and metadata could only cost time.
    command += ["--nolock", "--drop-metadata", "--keep-going", "--scheduler", "greedy"]
    if not (given and (given.cores or given.jobs or given.profile)):
        command += ["--cores", "all"]
    # Snakemake weighs every waiting job whenever one ends. Among short jobs, the order matters little.
    if len(plan["jobs"]) > 100 and all((job["seconds"] or 0) < 10 for job in plan["jobs"]):
        command += ["--scheduler-subsample", "32"]
    return command + with_shipped_profiles(flags)


def _snakemake(command: list[str]) -> bool:
    """Whether it failed."""
    from snakemake.cli import main

    try:
        main(command)
    except SystemExit as ending:
        return bool(ending.code)
    return False


@contextlib.contextmanager
def _output_in(log: Path) -> Iterator[None]:
    sys.stdout.flush()
    kept = {number: os.dup(number) for number in (1, 2)}
    progress.terminal = kept[1]
    try:
        with open(log, "wb") as file:
            for number in kept:
                os.dup2(file.fileno(), number)
        yield
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        for number, copy in kept.items():
            os.dup2(copy, number)
        progress.terminal = 1
