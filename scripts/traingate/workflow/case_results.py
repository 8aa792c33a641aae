"""A case as the summary shows it."""

import math
import os
from collections.abc import Collection

from traingate.checks.outcome import finite
from traingate.checks.tolerance import mean
from traingate.records.arrays import running_steps
from traingate.records.job import Record, Status
from traingate.records.plan import Plan, PlannedCase
from traingate.records.series import NO_STEP, CaseMetrics, Series
from traingate.records.starts import as_started
from traingate.records.summary import CaseResult, Line
from traingate.records.text import without_codes

MOST_VALUES = 40
LINE_POINTS = 120


def case_result(
    plan: Plan, case: PlannedCase, record: Record | None, status: Status, reason: str
) -> CaseResult:
    job = case["job"]
    folder = job["folder"].removeprefix(plan["folder"] + os.sep) if job else ""
    stages = record["stages"] if record else []
    memory = [stage["peak_memory_mb"] for stage in stages if stage["peak_memory_mb"] is not None]
    started = as_started(job, record)["stages"] if job else []
    commands = {
        f"{stage['name']} {role}".strip(): command
        for stage in (reversed(started) if job and "conductor" in job and stages else started)
        for role, command in (
            {name: role["command"] for name, role in stage["roles"].items()} or {"": stage["command"]}
        ).items()
    }
    result = CaseResult(
        id=case["id"],
        params=case["params"],
        derived=case["derived"],
        status=status,
        reason=reason,
        ranks=max((stage["ranks"] for stage in started), default=0),
        commands=list(commands.values()),
        folder=folder,
        logs=[f"{folder}/{log['path']}" for stage in stages for log in stage["logs"]],
        log_tail="",
        seconds=record["ended"] - record["started"] if record and record["ended"] else None,
        peak_memory_mb=max(memory, default=None),
        node_count=job["nodes"] if job else 0,
        nodes=record["nodes"] if record else [],
        earlier=record["earlier"] if record else [],
        programs=record["programs"] if record else {},
        values={},
    )
    if len(commands) > 1:
        result["command_names"] = list(commands)
    if record and record["failed_log"]:
        result["failed_log"] = f"{folder}/{record['failed_log']}"
    return result


def latest_series(metrics: CaseMetrics) -> dict[str, list[Series]]:
    """Each metric's series from the last stage that gives it."""
    latest: dict[str, list[Series]] = {}
    for found in metrics["stages"].values():
        own: dict[str, list[Series]] = {}
        for series in found:
            own.setdefault(series["metric"], []).append(series)
        latest |= own
    return latest


def last_values(latest: dict[str, list[Series]], checked: Collection[str]) -> dict[str, float | None]:
    names = sorted(latest, key=lambda name: name not in checked)[: max(MOST_VALUES, len(checked))]
    return {name: finite(mean(_ends(latest[name]))) for name in names}


def lowest_value(found: list[Series]) -> float | None:
    ends = _ends(found)
    return min(ends) if ends and all(map(math.isfinite, ends)) else None


def _ends(found: list[Series]) -> list[float]:
    return [math.nan if series["problem"] else float(series["values"][-1]) for series in found]


def line_of(case_id: str, series: Series) -> Line:
    count = len(series["values"])
    kept = list(range(0, count, math.ceil(count / LINE_POINTS)))
    steps = zip(kept, running_steps(series)[kept].tolist(), strict=True)
    return Line(
        case=case_id,
        steps=[index + 1 if step == NO_STEP else step for index, step in steps],
        values=list(map(finite, series["values"][kept].tolist())),
    )


def log_tail(folder: str, record: Record, lines: int) -> str:
    """Of the log that explains a crash, else of the last stage's first log that has any text."""
    last = (
        sorted(record["stages"][-1]["logs"], key=lambda log: log["rank"] is None) if record["stages"] else []
    )
    for name in filter(None, [record["failed_log"], *(log["path"] for log in last)]):
        try:
            with open(os.path.join(folder, name), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - 200 * lines))
                text = file.read(200 * lines).decode(errors="replace")
        except OSError:
            continue
        if shown := [without_codes(line) for line in text.splitlines() if line.strip()]:
            return "\n".join(shown[-lines:])
    return ""
