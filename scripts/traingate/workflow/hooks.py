"""What happens inside Snakemake's main process when a build really starts."""

import shutil
import sys
from pathlib import Path
from typing import Any

from traingate import schedulers
from traingate.errors import UserError
from traingate.workflow.call import WorkflowCall, in_allocation
from traingate.workflow.startup import report_failed_start
from traingate.workflow.supervisor import Supervisor


def on_start(call: WorkflowCall, workflow: Any) -> None:
    if call.is_started:
        return
    call.is_started = True
    try:
        call.submits = _submits(workflow)
        supervisor = Supervisor.running or Supervisor(call.plan)
    except (UserError, OSError) as error:
        if Supervisor.running:
            Supervisor.running.reason = str(error)
        else:
            report_failed_start(Path(call.plan["folder"]).parent, "", str(error))
            print(f"traingate: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    supervisor.listen()  # Snakemake has just taken SIGTERM for itself.
    call.salvage = supervisor.end
    # The limiter's timer would hold up the exit by a second. Once it has counted jobs, it has to stay.
    if workflow.local_exec and workflow.scheduler.resources["_job_count"] == sys.maxsize:
        workflow.scheduler.job_rate_limiter = None


def _submits(workflow: Any) -> bool:
    """Whether the cases go to a queue. It refuses each way to run them that could give a wrong verdict."""
    executor = workflow.executor_plugin.name
    if workflow.remote_execution_settings.immediate_submit:
        raise UserError("--immediate-submit would skip the steps that judge a build")
    if workflow.local_exec:
        return False
    if executor != "traingate":
        raise UserError(
            f"the executor {executor} cannot give a case its ranks, nor tell how its job ended; "
            "in your profile, write `executor: traingate` and `traingate-scheduler: slurm` (or lsf, "
            "gridengine, a plugin's name)"
        )
    scheduler = schedulers.find(workflow.executor_settings.scheduler)
    if in_allocation() or scheduler.name == "local":
        return False
    if scheduler.program and not shutil.which(scheduler.program):
        raise UserError(f"{scheduler.title} is not installed here: {scheduler.program} is not on PATH")
    return True


def started(call: WorkflowCall, workflow: Any) -> str:
    """The plan's draft. Snakemake asks for it just before the first job, also where it fires no `onstart`."""
    if workflow.scheduler and not workflow.dryrun:
        on_start(call, workflow)
    return call.draft
