"""The plan step: freezes the plan, and leaves a report that says "incomplete" until a true one exists."""

from pathlib import Path

from traingate import plugins
from traingate.errors import UserError
from traingate.launch.attempts import link, set_aside
from traingate.launch.shared_crashes import kin_of
from traingate.records.build_folder import call_folder, jobs_of
from traingate.records.files import read_json, write_json
from traingate.records.job import JobFile
from traingate.records.plan import Plan
from traingate.records.redaction import Redactor
from traingate.records.results_folder import keep_cases_private, open_build, point_latest_at
from traingate.workflow.call_files import JOB_FILE, PLAN, RECORD, label, labelled_jobs
from traingate.workflow.publish import publish
from traingate.workflow.summarize import summary_of

UNFINISHED = "incomplete: this build is still running, or was killed before it could be judged"


def start(plan: Plan, output: Path | None = None) -> None:
    folder = Path(plan["folder"])
    open_build(folder)
    failed = _failures(folder)
    publish(summary_of(plan, [], UNFINISHED), folder)
    point_latest_at(folder)
    # Before the plan is placed, so that it can never be judged by a run that it means to replace.
    for cases in jobs_of(plan):
        for case in cases:
            set_aside(case["folder"], failed.get(case["folder"], ""))
    _guard_secrets(plan)
    write_json(folder / "plan.json", plan, private=True)
    _write_job_files(plan)
    link(output or call_folder(plan) / PLAN, folder / "plan.json")


def _guard_secrets(plan: Plan) -> None:
    folder, redactor = Path(plan["folder"]), Redactor.of_plan(plan)
    if redactor.given:
        keep_cases_private(folder)
    earlier = (
        read_json(folder / "plan.json").get("secret_marks", []) if (folder / "plan.json").exists() else []
    )
    plan["secret_marks"] = earlier + [mark for mark in redactor.marks() if mark not in earlier]


def _write_job_files(plan: Plan) -> None:
    call, jobs, settings = call_folder(plan), labelled_jobs(plan), plan["settings"]
    files = {label(suite["name"]): suite["file"] for suite in plan["suites"]}
    kinds = {
        stage["launcher"]["kind"] for cases in jobs.values() for case in cases for stage in case["stages"]
    }
    is_plugged = kinds - plugins.built_in("launcher") or set(plugins.names("scheduler")) - plugins.built_in(
        "scheduler"
    )
    excluded = settings.get("exclude_nodes", [])
    for (suite, case), cases in jobs.items():
        job_file = JobFile(
            commit=plan["commit"],
            cases=[{**job, "exclude_nodes": excluded, "kin": kin_of(job, files[suite])} for job in cases],
            call=str(call),
            output=str(call / RECORD.format(suite=suite, case=case)),
        )
        if is_plugged:
            job_file["plugins"] = settings["plugins"]
        write_json(call / JOB_FILE.format(suite=suite, case=case), job_file, private=True)


def _failures(build: Path) -> dict[str, str]:
    """What the last judging held against each case, by the case's folder."""
    try:
        suites = read_json(build / "summary.json")["suites"]
    except (FileNotFoundError, UserError):
        return {}
    failures: dict[str, str] = {}
    for suite in suites:
        found = {case["id"]: [case["reason"]] if case["reason"] else [] for case in suite["cases"]}
        for check in suite["checks"]:
            for case_id in check["cases"] if check["verdict"] in ("fail", "error") else []:
                found[case_id].append(f"{check['name']}: {check['message']}")
        failures |= {str(build / case["folder"]): "; ".join(found[case["id"]][:3]) for case in suite["cases"]}
    return failures
