"""The cases that have yet to train, packed into jobs."""

from collections.abc import Mapping

from traingate.records.plan import PlannedJob, PlannedSuite

_SHAPE = (
    "ranks",
    "nodes",
    "cpus_per_rank",
    "gpus_per_node",
    "memory_mb",
    "partition",
    "account",
    "sbatch_options",
    "submit_options",
    "exclusive",
    "serial",
    "pack",
    "retries",
)

CaseKey = tuple[str, str]


def plan_jobs(
    suites: list[PlannedSuite], done: set[CaseKey], seconds: Mapping[CaseKey, float]
) -> list[PlannedJob]:
    jobs: list[PlannedJob] = []
    for suite in suites:
        open_jobs: dict[str, PlannedJob] = {}
        for case in suite["cases"]:
            key, job = (suite["name"], case["id"]), case["job"]
            if case["skip"] or job is None or key in done:
                continue
            shape = repr([job.get(name) for name in _SHAPE]) if job["pack"] > 1 else case["id"]
            if shape not in open_jobs or len(open_jobs[shape]["cases"]) == job["pack"]:
                open_jobs[shape] = PlannedJob(suite=suite["name"], cases=[], seconds=None)
                jobs.append(open_jobs[shape])
            planned = open_jobs[shape]
            planned["cases"].append(case["id"])
            if key in seconds:
                planned["seconds"] = (planned["seconds"] or 0) + seconds[key]
    # A job of unknown length may be the longest.
    return sorted(jobs, key=lambda job: -(job["seconds"] or float("inf")))
