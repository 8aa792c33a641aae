"""How a case ended, and what that and its checks make of a suite."""

from collections import Counter

from traingate.audit.hangs import describe_hang
from traingate.checks.check import traits_of
from traingate.checks.expectations import workers_of
from traingate.checks.outcome import number
from traingate.records.job import Job, Record, Status
from traingate.records.series import CaseMetrics
from traingate.records.summary import CaseResult, CheckResult, Verdict, worst


def case_status(job: Job, record: Record | None, metrics: CaseMetrics | None) -> tuple[Status, str]:
    if record is None:
        return "lost", "no record: its job never ran, or ended before it could write one"
    if record["status"] == "running":
        where = f" ({job_name})" if (job_name := record.get("job")) else ""
        return "lost", f"it started on {record['host']}{where}, and no end was recorded"
    if record["status"] == "timeout":
        return "timeout", record["reason"] + describe_hang(job, record)
    if record["status"] != "ok":
        return record["status"], record["reason"]
    if metrics is None:
        return "lost", "it ended after its metrics were read; `traingate report` judges it again"
    for stage in job["stages"]:
        planned = workers_of(stage)
        for series in metrics["stages"].get(stage["name"], []):
            if series["metric"] != "world_size":
                continue
            # Below 1 it is a placeholder, such as an argument's default.
            if wrong := {size for size in series["values"].tolist() if not size < 1} - {planned}:
                who = "the trainer" if series["rank"] is None else f"rank {series['rank']}"
                return (
                    "crashed",
                    f"{who} reports a world size of {number(min(wrong))}, not the planned {planned}",
                )
    return "ok", ""


def suite_verdict(cases: list[CaseResult], checks: list[CheckResult]) -> tuple[Verdict, str]:
    """A case that merely ended well is a pass only in a smoke test."""
    statuses = Counter(case["status"] for case in cases)
    verdicts = Counter(check["verdict"] for check in checks)
    broken = len(cases) - statuses["ok"] - statuses["skipped"]
    present = list(verdicts)
    counting = [check for check in checks if traits_of(check["kind"]).counts]
    if broken:
        present.append("error")
    elif statuses["ok"] and not counting:
        present.append("pass")
    elif all(check["verdict"] == "skip" for check in counting):
        present = [verdict for verdict in present if verdict != "pass"]
    verdict = worst(present)
    if verdict == "skip":
        reasons = [c["message"] for c in checks] if statuses["ok"] else [c["reason"] for c in cases]
        return verdict, "; ".join(list(dict.fromkeys(reasons))[:3])
    parts = {
        f"of {len(checks)} checks failed": verdicts["fail"],
        f"of {len(cases)} cases did not finish": broken,
        f"of {len(checks)} checks could not be judged": verdicts["error"],
    }
    return verdict, "; ".join(f"{count} {words}" for words, count in parts.items() if count)
