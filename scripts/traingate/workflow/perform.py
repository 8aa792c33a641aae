"""What each step but `train` does. Each imports only what it needs, since each is a process of its own."""

from pathlib import Path

from traingate.launch.attempts import link
from traingate.records.files import read_json, write_json
from traingate.records.plan import Plan, PlannedSuite
from traingate.records.summary import Summary
from traingate.workflow.order import instances, label, output


def plan(plan: Plan) -> None:
    from traingate.workflow.start import start

    start(plan)


def prepare(plan: Plan, data: str) -> None:
    """If it fails, the cases that need it say so."""
    from traingate.workflow.prepare import prepare

    preparation = next(item for item in plan["preparations"] if Path(item["folder"]).name == data)
    write_json(
        output(plan, "prepare", data=data), {**preparation, "ready": prepare(preparation)}, private=True
    )


def extract(plan: Plan, suite: str) -> None:
    from traingate.records.build_folder import metrics_file
    from traingate.workflow.extract_suite import extract_suite

    planned = _suite(plan, suite)
    extract_suite(plan, planned)
    link(output(plan, "extract", suite=suite), metrics_file(plan, planned["name"]).with_suffix(".bin"))


def check(plan: Plan, suite: str) -> None:
    from traingate.workflow.check_suite import check_suite

    write_json(
        output(plan, "check", suite=suite), {"suite": check_suite(plan, _suite(plan, suite))}, private=True
    )


def archive(plan: Plan, stopped: str = "") -> None:
    from traingate.workflow.summarize import archive

    suites = [read_json(output(plan, "check", **which))["suite"] for which in instances(plan, "check")]
    write_json(output(plan, "archive"), {"summary": archive(plan, suites, stopped)})


def report(plan: Plan) -> None:
    from traingate.workflow.notify import notify
    from traingate.workflow.publish import publish, write_metrics
    from traingate.workflow.retention import prune

    summary = judged(plan)
    write_metrics(plan)
    publish(summary, Path(plan["folder"]))
    notify(plan, summary)
    prune(plan)
    link(output(plan, "report"), Path(plan["folder"], "report.html"))


def gate(plan: Plan) -> None:
    if (verdict := judged(plan)["verdict"]) != "pass":
        raise SystemExit(f"traingate: the verdict is {verdict}")
    output(plan, "gate").touch()


def judged(plan: Plan) -> Summary:
    summary: Summary = read_json(output(plan, "archive"))["summary"]
    return summary


def _suite(plan: Plan, wildcard: str) -> PlannedSuite:
    return next(suite for suite in plan["suites"] if label(suite["name"]) == wildcard)
