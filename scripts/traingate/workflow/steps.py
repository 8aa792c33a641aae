"""What each rule but `train` does. Each imports only what it needs, since each is a process of its own."""

from pathlib import Path

from traingate.launch.attempts import link
from traingate.records.build_folder import call_folder, load_plan, metrics_file
from traingate.records.files import read_json, write_json
from traingate.records.plan import Plan, PlannedSuite
from traingate.records.summary import SuiteResult, Summary
from traingate.workflow.call_files import REPORT, SUMMARY


def prepare(plan: Plan, data: str, output: Path) -> None:
    """If it fails, the cases that need it say so."""
    from traingate.workflow.prepare import prepare

    preparation = next(item for item in plan["preparations"] if Path(item["folder"]).name == data)
    write_json(output, {**preparation, "ready": prepare(preparation)}, private=True)


def extract(plan: Plan, suite: PlannedSuite, output: Path) -> None:
    from traingate.workflow.extract_suite import extract_suite

    extract_suite(plan, suite)
    link(output, metrics_file(plan, suite["name"]).with_suffix(".bin"))


def check(plan: Plan, suite: PlannedSuite, output: Path) -> None:
    from traingate.workflow.check_suite import check_suite

    write_json(output, {"suite": check_suite(plan, suite)}, private=True)


def archive(plan: Plan, suites: list[SuiteResult], output: Path, stopped: str = "") -> None:
    from traingate.workflow.summarize import archive

    write_json(output, {"summary": archive(plan, suites, stopped)})


def report(plan: Plan, summary: Summary, output: Path) -> None:
    from traingate.workflow.publish import notify, prune, publish, write_metrics

    write_metrics(plan)
    publish(summary, Path(plan["folder"]))
    notify(plan, summary)
    prune(plan)
    link(output, Path(plan["folder"], "report.html"))


def gate(summary: Summary, output: Path) -> None:
    if summary["verdict"] != "pass":
        raise SystemExit(f"traingate: the verdict is {summary['verdict']}")
    output.touch()


def read_summary(path: Path) -> Summary:
    summary: Summary = read_json(path)["summary"]
    return summary


def finish(folder: Path, stopped: str) -> Summary:
    """The steps after training, in this process. `stopped` says why the build was cut short, if it was."""
    from traingate.workflow.check_suite import check_suite
    from traingate.workflow.extract_suite import extract_suite

    plan = load_plan(folder)
    for suite in plan["suites"]:
        extract_suite(plan, suite)
    call = call_folder(plan)
    archive(plan, [check_suite(plan, suite) for suite in plan["suites"]], call / SUMMARY, stopped)
    report(plan, summary := read_summary(call / SUMMARY), call / REPORT)
    return summary
