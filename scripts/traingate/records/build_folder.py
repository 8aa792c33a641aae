"""Where things lie in RESULTS/BUILD, and reading them back."""

import json
import os
import re
from pathlib import Path
from typing import cast

from traingate import plugins
from traingate.errors import UserError
from traingate.records.files import read_json
from traingate.records.job import Job, Record
from traingate.records.plan import Plan

LATEST, INDEX = "latest", "index.html"


def is_build_id(name: str) -> bool:
    """Whether a build's folder may have this name, beside the link and the index page."""
    return bool(re.fullmatch(r"\w[\w.+@-]{0,99}", name)) and name != LATEST and not name.endswith(INDEX)


def call_folder(plan: Plan) -> Path:
    return Path(plan["folder"], "calls", plan["call"])


def metrics_file(plan: Plan, suite: str) -> Path:
    return Path(plan["folder"], "suites", suite, "metrics.json")


def load_plan(folder: Path) -> Plan:
    """A build that was moved or copied is read where it now lies."""
    try:
        plan = read_json(folder / "plan.json")
    except FileNotFoundError:
        raise UserError(f"{folder}: not a build, it has no plan.json") from None
    except PermissionError:
        raise UserError(f"{folder}: only its owner can read plan.json, which may hold secrets") from None
    if plan["folder"] != (here := os.path.realpath(folder)):
        plan = json.loads(json.dumps(plan).replace(json.dumps(plan["folder"])[1:-1], json.dumps(here)[1:-1]))
    plugins.load(plan["settings"].get("plugins", []))
    return cast(Plan, plan)


def read_record(job: Job) -> Record | None:
    """None unless the record is whole, and of the job as it is planned now."""
    try:
        record = read_json(os.path.join(job["folder"], "record.json"))
    except (OSError, UserError):
        return None
    if Record.__required_keys__ <= record.keys() and record["fingerprint"] == job["fingerprint"]:
        return cast(Record, record)
    return None


def jobs_of(plan: Plan) -> list[list[Job]]:
    """The cases of each Snakemake job, by the job's number."""
    by_key = {
        (s["name"], case["id"]): case["job"] for s in plan["suites"] for case in s["cases"] if case["job"]
    }
    return [[by_key[job["suite"], case] for case in job["cases"]] for job in plan["jobs"]]
