"""The extract step: every finished case's metrics, in one file for the suite."""

import hashlib
import json
from pathlib import Path

from traingate.checks.alarms import extract_with_alarms
from traingate.records.arrays import make_series
from traingate.records.build_folder import metrics_file, read_record
from traingate.records.job import Record
from traingate.records.plan import Plan, PlannedCase, PlannedSuite
from traingate.records.series import MEASURED_BY_RUNNER, CaseMetrics
from traingate.records.series_file import Extracted, read_series, write_series
from traingate.records.starts import as_started, telling_stages


def extract_suite(plan: Plan, suite: PlannedSuite) -> None:
    earlier = read_metrics(plan, suite)
    extracted: dict[str, Extracted] = {}
    for case in suite["cases"]:
        job = case["job"]
        if case["skip"] or job is None or (record := read_record(job)) is None or record["status"] != "ok":
            continue
        metrics = current_metrics(earlier, case, record)
        if metrics is None or metrics["problems"]:
            record = {**record, "stages": telling_stages(job, record)}
            started = as_started(job, record)
            metrics = extract_with_alarms(Path(job["folder"]), started, record, case["sources"])
            _add_own_measurements(metrics, record)
        extracted[case["id"]] = Extracted(key=_key(case, record), metrics=metrics)
    write_series(metrics_file(plan, suite["name"]), extracted)


def read_metrics(plan: Plan, suite: PlannedSuite) -> dict[str, Extracted]:
    return read_series(metrics_file(plan, suite["name"]))


def current_metrics(extracted: dict[str, Extracted], case: PlannedCase, record: Record) -> CaseMetrics | None:
    """None unless they come from this very run, read with the sources that are planned now."""
    entry = extracted.get(case["id"])
    return entry["metrics"] if entry and entry["key"] == _key(case, record) else None


def _key(case: PlannedCase, record: Record) -> str:
    text = json.dumps([case["sources"], record["fingerprint"], record["started"], record["ended"]])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _add_own_measurements(metrics: CaseMetrics, record: Record) -> None:
    for stage in record["stages"]:
        found = metrics["stages"].setdefault(stage["name"], [])
        taken = {series["metric"] for series in found}
        for name, value in zip(MEASURED_BY_RUNNER, (stage["seconds"], stage["peak_memory_mb"]), strict=True):
            if value is not None and name not in taken:
                found.append(make_series(name, [value]))
