"""The evidence of every case of a suite that was meant to run, whatever exists of it."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from traingate.checks.check import Check, planned_check
from traingate.checks.evidence import Context, Evidence
from traingate.checks.keys import OnSeries
from traingate.checks.soundness import Needs
from traingate.checks.status import case_status
from traingate.launch.software import for_ranks
from traingate.records.build_folder import read_record
from traingate.records.job import Job, Record
from traingate.records.plan import Plan, PlannedCase, PlannedSuite
from traingate.records.series import CaseMetrics
from traingate.records.starts import as_started
from traingate.workflow.extract_suite import current_metrics, read_metrics

if TYPE_CHECKING:
    from traingate.workflow.archived_evidence import ArchivedEvidence


class SuiteEvidence:
    def __init__(self, plan: Plan, suite: PlannedSuite) -> None:
        self.plan, self.suite = plan, suite
        # One for each planned check; None where it has no case whose keys could be rendered.
        self.checks: list[Check | None] = [
            planned_check(check["kind"], check["name"], check["options"]) if check["options"] else None
            for check in suite["checks"]
        ]
        self._find_needs()
        options = (check["options"] for own in plan["suites"] for check in own["checks"])
        self._columns = frozenset(str(own.get("column") or own.get("metric")) for own in options)
        self._extracted, self._shared = read_metrics(plan, suite), shared_file_problems(suite, plan["suites"])
        self.records: dict[str, Record] = {}
        self.metrics: dict[str, CaseMetrics] = {}  # of the cases that ended well
        self.cases = {
            case["id"]: self._evidence(case, case["job"])
            for case in suite["cases"]
            if case["job"] and not case["skip"]
        }

    def _find_needs(self) -> None:
        """A metric that any check names is needed in every case. A case's own checks give its warm-up."""
        self.named: dict[str, int] = {}
        self._own_warmups: dict[str, dict[str, int]] = {}
        self._parts: list[list[str]] = []
        self._warmed: set[tuple[str, str | None]] = set()
        self._resumes: set[str] = set()
        for planned, check in zip(self.suite["checks"], self.checks, strict=True):
            if check and (part := check.partial_stages()):
                self._parts += [part] * (part not in self._parts)
                self._resumes.update(part if check.stages_named().get("straight") else part[:1])
            if check and check.traits.counts and (metric := check.metric_named()):
                warmup = int(check.warmup) if isinstance(check, OnSeries) else 0
                if warmup:
                    self._warmed.add((metric, check.stages_named().get("stage")))
                for warmups in (self.named, *(self._own_warmups.setdefault(c, {}) for c in planned["cases"])):
                    warmups[metric] = min(warmups.get(metric, warmup), warmup)
        if export := self.suite["export"]:
            self.named.setdefault(export["metric"], 0)

    def _evidence(self, case: PlannedCase, job: Job) -> Evidence:
        plan, record = self.plan, read_record(job)
        job = as_started(job, record)
        metrics = current_metrics(self._extracted, case, record) if record else None
        status, reason = case_status(job, record, metrics)
        if record:
            self.records[case["id"]] = record
        if status != "ok" or metrics is None:
            metrics = CaseMetrics(stages={}, problems=[])
        else:
            self.metrics[case["id"]] = metrics
        if case["id"] in self._shared:
            metrics = {**metrics, "problems": [self._shared[case["id"]]]}
        keys = {"site": plan["site"], "tier": plan["tier"], "ranks": job["ranks"], **case["derived"]}
        stops = self.suite.get("stops_early", False)
        needs = Needs(
            self.named | self._own_warmups.get(case["id"], {}),
            self._parts,
            self._warmed,
            stops if isinstance(stops, list) else [stage["name"] for stage in job["stages"] if stops],
            self._resumes,
            self.suite.get("tolerate", []),
        )
        evidence = Evidence(
            case["params"],
            job,
            record or cast(Record, {"stages": []}),
            case["sources"],
            metrics,
            needs,
            Context(
                Path(self.suite["file"]).parent,
                keys,
                lambda *check: self.archived.values(*check),
                lambda *check: self.archived.baseline(*check),
                self._columns
                | {series["metric"] for found in metrics["stages"].values() for series in found},
            ),
            status,
            reason,
        )
        # A container gets the whole build, so that one reader serves all cases and sees their references.
        cwd = plan["folder"]
        if software := for_ranks({**job, "folder": cwd}, {**job["stages"][-1], "cwd": cwd}):
            evidence.python = [*software, "python"]
        return evidence

    @cached_property
    def archived(self) -> "ArchivedEvidence":
        from traingate.workflow.archived_evidence import ArchivedEvidence

        return ArchivedEvidence(self.plan, self.suite)


def shared_file_problems(own: PlannedSuite, suites: list[PlannedSuite]) -> dict[str, str]:
    """By id, the cases of `own` that would be judged on the same files as another case of the build."""
    users: dict[str, set[tuple[str, str]]] = {}
    for suite in suites:
        cases = {case["id"]: case for case in suite["cases"] if not case["skip"]}
        for case_id, pattern, wanted in _patterns(suite, cases):
            job = cases[case_id]["job"]
            for stage in job["stages"] if job else []:
                if wanted in (None, stage["name"]):
                    path = os.path.normpath(os.path.join(stage["cwd"], pattern))
                    users.setdefault(path, set()).add((suite["name"], case_id))
    return {
        case_id: f"{len(keys)} cases would be judged on the same {path}; let each write under its case_dir"
        for path, keys in users.items()
        if len(keys) > 1
        for name, case_id in keys
        if name == own["name"]
    }


def _patterns(suite: PlannedSuite, cases: dict[str, PlannedCase]) -> Iterator[tuple[str, str, str | None]]:
    for case in cases.values():
        yield from (
            (case["id"], source["file"], source["stage"]) for source in case["sources"] if source["file"]
        )
    for check in suite["checks"]:
        pattern = check["options"].get("file") or check["options"].get("glob")
        if not check["skip"] and isinstance(pattern, str):
            yield from ((case_id, pattern, check["options"].get("stage")) for case_id in check["cases"])
