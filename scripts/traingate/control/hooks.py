"""What happens inside Snakemake's main process when a build really starts."""

import sys
from pathlib import Path
from typing import Any

from traingate.control import adapter
from traingate.control.call import Call, in_allocation
from traingate.control.flags import refuse_executor
from traingate.control.supervisor import Supervisor
from traingate.errors import UserError
from traingate.steps.startup import report_failed_start


def on_start(call: Call, workflow: Any) -> None:
    if call.is_started:
        return
    call.is_started = True
    executor = workflow.executor_plugin.name
    try:
        refuse_executor(executor, workflow.local_exec, workflow.remote_execution_settings.immediate_submit)
        supervisor = Supervisor.running or Supervisor(call.plan)
    except (UserError, OSError) as error:
        report_failed_start(Path(call.plan["folder"]).parent, "", str(error))
        print(f"traingate: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    supervisor.listen()  # Snakemake has just taken SIGTERM for itself.
    call.salvage = supervisor.end
    adapter.adapt(call, workflow)
    scheduler = getattr(workflow.executor_settings, "scheduler", "")
    call.submits = not (workflow.local_exec or in_allocation() or scheduler == "local")


def started(call: Call, workflow: Any) -> str:
    """The plan's draft. Snakemake asks for it just before the first job, also where it fires no `onstart`."""
    if workflow.scheduler and not workflow.dryrun:
        on_start(call, workflow)
    return call.draft
