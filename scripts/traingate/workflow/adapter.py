"""The only file that reaches into Snakemake's scheduler.

A folder made by release 1.0 has a profile with `executor: slurm`. That plugin can wait without end for a job,
and loses one to a full queue. So it keeps the user's own rules, and our executor takes the cases.
"""

import os
import shlex
import sys
from typing import Any

from traingate.schedulers.request import Request
from traingate.workflow.call import Call, in_allocation

ADAPTED = "slurm"


def adapt(call: Call, workflow: Any) -> None:
    if workflow.local_exec:
        # The limiter's timer would hold up the exit by a second. Once it has counted jobs, it has to stay.
        if workflow.scheduler.resources["_job_count"] == sys.maxsize:
            workflow.scheduler.job_rate_limiter = None
    elif workflow.executor_plugin.name == ADAPTED:
        os.environ.update(call.variables)  # Inside an allocation the plugin has deleted Slurm's.
        _share_the_work(workflow.scheduler._executor, workflow)


def _share_the_work(stock: Any, workflow: Any) -> None:
    from traingate.workflow.executor import Executor, is_training

    class Adapted(Executor):
        def scheduler_name(self) -> str:
            return ADAPTED

        def complete(self, request: Request, job: Any) -> None:
            if not in_allocation():
                _add_what_the_profile_sets(request, job.resources, workflow.executor_settings)

    ours = Adapted(workflow, stock.logger)
    run_jobs, shutdown, cancel = stock.run_jobs, stock.shutdown, stock.cancel

    def run_each(jobs: list[Any]) -> None:
        ours.run_jobs([job for job in jobs if is_training(job)])
        if others := [job for job in jobs if not is_training(job)]:
            run_jobs(others)

    stock.run_jobs = run_each
    stock.shutdown = lambda: (ours.shutdown(), shutdown())
    stock.cancel = lambda: (ours.cancel(), cancel())


def _add_what_the_profile_sets(request: Request, resources: Any, settings: Any) -> None:
    """The plugin's own resources and settings, where the suite is silent."""
    request.partition = request.partition or resources.get("slurm_partition")
    request.account = request.account or resources.get("slurm_account")
    flags = {name: resources.get(name) for name in ("qos", "constraint", "gres", "clusters")}
    flags |= {"qos": settings.qos or flags["qos"], "reservation": settings.reservation}
    given = [f"--{name}={value}" for name, value in flags.items() if value]
    request.options = [*given, *shlex.split(resources.get("slurm_extra") or ""), *request.options]
    request.exclude_nodes = [
        *request.exclude_nodes,
        *filter(None, (settings.exclude_failed_nodes or "").split(",")),
    ]
