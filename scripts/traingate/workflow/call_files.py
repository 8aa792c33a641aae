"""The files in a call's folder that are needed outside the rules, and the wildcards of its jobs.

Each rule's output lies in that folder, so no lock or half-made file of a killed call meets a later one.
Where the real file belongs to the build, the output is a link to it: Snakemake deletes outputs freely.
"""

import re

from traingate.records.build_folder import jobs_of
from traingate.records.job import Job
from traingate.records.plan import Plan

PLAN, SUMMARY, REPORT = "plan.json", "summary.json", "report.html"
JOB_FILE, RECORD = "jobs/{suite}/{case}.json", "records/{suite}/{case}.json"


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
