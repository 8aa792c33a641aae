"""What the rules need to know about the call that they belong to."""

import atexit
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from traingate import plugins, schedulers
from traingate.errors import UserError
from traingate.launch import RUNNER
from traingate.records.build_folder import call_folder
from traingate.records.files import read_json, write_json
from traingate.records.job import Job
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor, redacted
from traingate.records.results_folder import ignore_snakemakes_folder
from traingate.workflow.call_files import label, labelled_jobs

CALL_VARIABLE = "TRAINGATE_CALL"
DRAFT_KEY = "traingate_draft"


def write_draft(plan: Plan) -> str:
    """The plan waits here until its rule freezes it, so that a dry run leaves no build behind."""
    handle, path = tempfile.mkstemp(prefix="traingate-", suffix=".json")
    os.close(handle)
    atexit.register(Path(path).unlink, missing_ok=True)
    write_json(path, plan, private=True)
    return path


def open_call(config: Mapping[str, Any], is_main_process: bool) -> "WorkflowCall":
    ignore_snakemakes_folder()
    try:
        if is_main_process and DRAFT_KEY in config:
            call = WorkflowCall(read_json(config[DRAFT_KEY]), config[DRAFT_KEY])
        elif is_main_process:
            plan = _make_plan(config)
            call = WorkflowCall(plan, write_draft(plan))
        else:  # The job of another rule parses the Snakefile again, and must not plan again.
            folder = Path(os.environ[CALL_VARIABLE])
            nothing: Any = {"suites": [], "jobs": [], "preparations": [], "max_ranks": 1}
            return WorkflowCall(nothing | {"folder": str(folder.parents[1]), "call": folder.name}, "")
    except (UserError, OSError) as error:
        print(redacted(f"traingate: {error}"), file=sys.stderr)
        raise SystemExit(2) from None
    if call.plan["settings"]["set"] or call.plan["settings"]["trainer_args"]:
        sys.argv = Redactor.of_plan(call.plan).hide(sys.argv)  # Snakemake logs its command line.
    os.environ[CALL_VARIABLE] = str(call_folder(call.plan))
    return call


def _make_plan(config: Mapping[str, Any]) -> Plan:
    from traingate.archive.durations import case_seconds
    from traingate.config.load_settings import from_snakemake
    from traingate.plan.build import make_plan
    from traingate.workflow.flags import only_looks, without_profiles
    from traingate.workflow.startup import reporting_failure

    with reporting_failure(config, lambda: only_looks(without_profiles(sys.argv[1:])[0])):
        return make_plan(from_snakemake(config), case_seconds)


def in_allocation() -> bool:
    return schedulers.current_allocation(plugins.names("scheduler")) is not None


def runner_retries(jobs: Iterable[list[Job]]) -> int:
    """The runner counts each case's tries. The extra one only records that the last was lost."""
    return max((cases[0]["retries"] for cases in jobs), default=0) + 1


class WorkflowCall:
    def __init__(self, plan: Plan, draft: str) -> None:
        self.plan, self.draft = plan, draft
        folder = call_folder(plan)
        self.folder = str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)
        self.step = shlex.join([sys.executable, "-P", "-m", "traingate.workflow"])
        self.runner = shlex.join(RUNNER)
        self.suites = [label(suite["name"]) for suite in plan["suites"]]
        self.jobs = labelled_jobs(plan)
        self.retries = runner_retries(self.jobs.values())
        self.limits = {"ranks": plan["max_ranks"], "serial": 1}
        self.is_started = False
        self.submits = False  # its cases go to a queue
        self.salvage: Callable[[], object] = lambda: None  # for `onerror`; set at the start
        self._by_suite: dict[str, list[str]] = {suite: [] for suite in self.suites}
        for suite, case in self.jobs:
            self._by_suite[suite].append(case)
        self._places = {key: len(self.jobs) - number for number, key in enumerate(self.jobs)}

    def jobs_of(self, suite: str) -> list[str]:
        return self._by_suite[suite]

    def data_of(self, wildcards: Any) -> list[str]:
        """What a job's cases need to have prepared."""
        needs = {os.path.basename(path) for case in self._cases(wildcards) for path in case["needs"].values()}
        return sorted(needs & {os.path.basename(item["folder"]) for item in self.plan["preparations"]})

    def _cases(self, wildcards: Any) -> list[Any]:
        return self.jobs[wildcards.suite, wildcards.case]

    def priority(self, wildcards: Any) -> int:
        """The plan lists the longest jobs first."""
        return self._places[wildcards.suite, wildcards.case]

    def ranks(self, wildcards: Any) -> int:
        case = self._cases(wildcards)[0]
        return self.plan["max_ranks"] if case["exclusive"] and not self.submits else int(case["ranks"])

    @property
    def serial(self) -> int | Callable[[Any], int]:
        """A constant if it can be: Snakemake is slow to call a function for each job."""
        if any(cases[0]["serial"] for cases in self.jobs.values()):
            return lambda wildcards: int(self._cases(wildcards)[0]["serial"])
        return 0

    @staticmethod
    def conda(wildcards: Any) -> str | None:
        """Under `--sdm conda` the rules run in the environment that holds traingate, if conda made it."""
        return sys.prefix if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else None
