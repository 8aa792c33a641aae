"""What one job asks of a scheduler."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from traingate.records.job import Job

# The runner must reach its own timeouts, and write its records, before the scheduler ends the job.
SPARE_SECONDS_PER_JOB = 90
SPARE_SECONDS_PER_CASE = 20
SPARE_SECONDS_FOR_AFTER_HOOKS = 60
SPARE_SECONDS_TO_UNPACK_AN_IMAGE = 900  # Pyxis does so for each stage, before the case's own time begins.
SECONDS_OF_A_SHORT_CASE = 28 * 60


@dataclass
class Request:
    name: str  # letters, digits and . _ -
    script: str  # for bash. It runs once, on the first node, and needs the submitter's variables.
    minutes: int | None = None
    may_be_shorter: bool = False  # if the partition allows no more
    nodes: int = 1
    ranks: int = 1
    ranks_per_node: int = 1
    cpus_per_rank: int = 1
    gpus_per_node: int = 0
    memory_mb: int | None = None  # per node
    partition: str | None = None
    account: str | None = None
    exclusive: bool = False
    exclude_nodes: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # the user's own, for the submit command
    launcher: str = "local"


def request_for(cases: Sequence[Job], name: str, script: str) -> Request:
    """The cases have one shape, and run in turn."""
    job = cases[0]
    ranks = max(job["ranks"], job["nodes"])
    asked = (stage["launcher"].get("ranks_per_node") or 0 for stage in job["stages"])
    per_node = max(math.ceil(ranks / job["nodes"]), *asked)
    return Request(
        name=name,
        script=script,
        minutes=math.ceil((SPARE_SECONDS_PER_JOB + sum(map(_seconds, cases))) / 60),
        may_be_shorter=all(case.get("is_short") for case in cases),
        nodes=job["nodes"],
        ranks=ranks,
        ranks_per_node=min(per_node, ranks),
        cpus_per_rank=job["cpus_per_rank"],
        gpus_per_node=job["gpus_per_node"],
        memory_mb=job["memory_mb"],
        partition=job["partition"],
        account=job["account"],
        exclusive=job["exclusive"],
        exclude_nodes=job.get("exclude_nodes", []),
        options=job["submit_options"],
        launcher=job["stages"][0]["launcher"].get("kind", "local"),
    )


def _seconds(case: Job) -> float:
    seconds = (SECONDS_OF_A_SHORT_CASE if case.get("is_short") else case["timeout"]) + SPARE_SECONDS_PER_CASE
    if case["after"]:
        seconds += SPARE_SECONDS_FOR_AFTER_HOOKS
    if (case["container"] or {}).get("runtime") == "pyxis":
        seconds += SPARE_SECONDS_TO_UNPACK_AN_IMAGE * len(case["stages"])
    return seconds
