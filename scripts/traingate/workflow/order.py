"""The steps of a build, in order. The rules and `finish` both go by this.

Each output lies in the call's own folder, so no lock or half-made file of a killed call meets a later one.
Where the real file belongs to the build, the output is a link to it: Snakemake deletes outputs freely.
"""

import re
from pathlib import Path

from traingate.records.build_folder import call_folder, jobs_of
from traingate.records.job import Job
from traingate.records.plan import Plan

# Each step reads what the one before it wrote.
ORDER = {
    "plan": "plan.json",
    "prepare": "prepared/{data}.json",
    "train": "records/{suite}/{case}.json",
    "extract": "suites/{suite}/metrics.bin",
    "check": "suites/{suite}/checks.json",
    "archive": "summary.json",
    "report": "report.html",
    "gate": "passed",
}
JOB_FILE = "jobs/{suite}/{case}.json"

Wildcards = dict[str, str]


def label(name: str) -> str:
    """A name as a wildcard can hold it.

    >>> label("small run"), label("a{b}")
    ('small run', 'a%7Bb%7D')
    """
    return re.sub(r"[%{}/\n]", lambda found: f"%{ord(found[0]):02X}", name)


def labelled_jobs(plan: Plan) -> dict[tuple[str, str], list[Job]]:
    """By suite and case, the longest first. A pack is named after its first case."""
    found = {}
    for job, cases in zip(plan["jobs"], jobs_of(plan), strict=True):
        others = f"+{len(cases) - 1}more" if len(cases) > 1 else ""
        found[label(job["suite"]), label(job["cases"][0]) + others] = cases
    return found


def instances(plan: Plan, step: str) -> list[Wildcards]:
    if "{case}" in ORDER[step]:
        return [{"suite": suite, "case": case} for suite, case in labelled_jobs(plan)]
    if "{suite}" in ORDER[step]:
        return [{"suite": label(suite["name"])} for suite in plan["suites"]]
    if "{data}" in ORDER[step]:
        return [{"data": Path(preparation["folder"]).name} for preparation in plan["preparations"]]
    return [{}]


def output(plan: Plan, step: str, **wildcards: str) -> Path:
    return call_folder(plan) / ORDER[step].format(**wildcards)
