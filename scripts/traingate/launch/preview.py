"""The command lines of a case, without starting it."""

from traingate.errors import UserError
from traingate.launch import software
from traingate.launch.failure import Failure
from traingate.launch.launcher import command_lines, layers_of
from traingate.records.job import Job, Stage
from traingate.records.starts import planned_stages


def planned_commands(job: Job) -> list[list[str]]:
    """A line for each stage and role, as outside an allocation. ${TRAINGATE_...} is left as written."""
    try:
        stages = [layers_of(job, stage, None) for stage in planned_stages(job)]
    except Failure as failure:
        raise UserError(failure.reason) from None
    return [line for layers in stages for line in command_lines(layers)]


def in_its_software(job: Job, folder: str) -> list[str]:
    """The words that run a tool, such as a reader of weights, with the case's software. It sees `folder`."""
    stage: Stage = {
        **job["stages"][-1],
        "cwd": folder,
        "command": [],
        "roles": {},
        "ranks": 1,
        "launcher": {},
        "private": False,
    }
    job = {**job, "folder": folder, "wrapper": [], "nodes": 1, "gpus_per_node": 0, "exclusive": False}
    if software.runtime(job) == "pyxis":
        return command_lines(layers_of(job, stage, None))[0]
    return software.for_ranks(job, stage)
