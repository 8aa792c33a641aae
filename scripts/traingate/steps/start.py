"""The plan step: freezes the plan, and leaves a report that says "incomplete" until a true one exists."""

from pathlib import Path

from traingate.errors import UserError
from traingate.launch.attempts import set_aside
from traingate.records.build_folder import call_folder, jobs_of
from traingate.records.files import read_json, write_json
from traingate.records.job import JobFile
from traingate.records.plan import Plan
from traingate.steps.publish import point_latest_at, publish
from traingate.steps.summarize import summary_of

UNFINISHED = "incomplete: this build is still running, or was killed before it could be judged"


def start(plan: Plan) -> None:
    folder = Path(plan["folder"])
    failed = _failures(folder)
    publish(summary_of(plan, [], UNFINISHED), folder)
    point_latest_at(folder)
    for note in plan.get("notes", ()):
        print(note)
    # Before the plan is placed, so that it can never be judged by a run that it means to replace.
    for cases in jobs_of(plan):
        for case in cases:
            set_aside(case["folder"], failed.get(case["folder"], ""))
    write_json(folder / "plan.json", plan)
    for number, cases in enumerate(jobs_of(plan)):
        write_json(call_folder(plan) / "jobs" / f"{number}.json", JobFile(commit=plan["commit"], cases=cases))


def _failures(build: Path) -> dict[str, str]:
    """What the last judging held against each case, by the case's folder."""
    try:
        suites = read_json(build / "summary.json")["suites"]
    except (FileNotFoundError, UserError):
        return {}
    failures = {}
    for suite in suites:
        found = {case["id"]: [case["reason"]] if case["reason"] else [] for case in suite["cases"]}
        for check in suite["checks"]:
            for case_id in check["cases"] if check["verdict"] in ("fail", "error") else []:
                found[case_id].append(f"{check['name']}: {check['message']}")
        failures |= {str(build / case["folder"]): "; ".join(found[case["id"]][:3]) for case in suite["cases"]}
    return failures
