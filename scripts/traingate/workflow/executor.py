"""A Snakemake executor for every scheduler that traingate knows: `--executor traingate`.

A job of the rule `train` runs the rule's command as it stands. Other rules' jobs start Snakemake, as usual.
"""

import asyncio
import os
import re
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):  # type: ignore[misc]
    scheduler: str = field(default="slurm", metadata={"help": "slurm, lsf, gridengine, local or a plugin's"})


def is_training(job: Any) -> bool:
    members = job.jobs if job.is_group() else [job]
    ours = [member for member in members if member.params.get("job_file") and member.params.get("runner")]
    if ours and job.is_group():
        raise WorkflowError("The rule train cannot be in a group. Let cases share a job with `run.pack`.")
    return bool(ours)


class Executor(RemoteExecutor):  # type: ignore[misc]
    def __post_init__(self) -> None:
        """Snakemake imports every executor, so the rest of traingate is imported only here."""
        from traingate import schedulers
        from traingate.errors import UserError
        from traingate.workflow.call import CALL_VARIABLE, in_allocation
        from traingate.workflow.follower import Follower

        if CALL_VARIABLE not in os.environ:
            raise WorkflowError("This executor needs a Snakefile that includes traingate's.")
        try:
            scheduler = schedulers.find(self.workflow.executor_settings.scheduler)
        except UserError as error:
            raise WorkflowError(str(error)) from None
        if in_allocation():
            scheduler = schedulers.find("local")
        self.call = Path(os.environ[CALL_VARIABLE])
        self.follower = Follower(
            scheduler, self.call, self.workflow.execution_settings.latency_wait, self.logger.info
        )

    def run_job(self, job: Any) -> None:
        """The job is submitted later, by the thread that follows it."""
        from traingate.schedulers.base import job_script
        from traingate.schedulers.request import Request, request_for
        from traingate.workflow import submitted
        from traingate.workflow.follower import Followed
        from traingate.workflow.work import OtherRule, Training, Work

        scheduler = self.follower.scheduler
        work: Work
        if is_training(job):
            work = training = Training(job.params.job_file, Path(job.log[0]).absolute())
            name = self._name(f"{job.wildcards.suite}.{job.wildcards.case}")
            request = request_for(training.cases, name, job_script(job.shellcmd, work.log, scheduler))
        else:
            work = other = OtherRule(self.call / "logs" / f"{job.name}.{job.jobid}.{job.attempt}.log")
            command = f"({self.format_job_exec(job)}) && status=0 || status=$?\n"
            command += f"echo $status >{shlex.quote(str(other.status))}"
            request = Request(self._name(job.name), job_script(command, work.log, scheduler))
            request.cpus_per_rank = job.threads
            request.memory_mb, request.minutes = job.resources.get("mem_mb"), job.resources.get("runtime")
        work.log.parent.mkdir(parents=True, exist_ok=True)
        submitted.begin(self.call, scheduler)
        self.report_job_submission(SubmittedJobInfo(job, aux={"followed": Followed(request, work)}))

    def _name(self, label: str) -> str:
        return f"tg.{re.sub(r'[^A-Za-z0-9._-]', '_', label)[:60]}.{self.call.name}"

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        if active_jobs:
            self.follower.advance([info.aux["followed"] for info in active_jobs])
        for info in active_jobs:
            followed = info.aux["followed"]
            if not followed.is_over:
                yield info
            elif followed.problem:
                self.report_job_error(info, f"{followed.problem}. ")
            else:
                self.report_job_success(info)

    async def sleep(self) -> None:
        await asyncio.sleep(0.05)  # Snakemake's exit waits for this; the scheduler is asked far less often.

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """The supervisor cancels the call's jobs, even those whose ids never got here."""
