"""Adding a judged build to the archive."""

from pathlib import Path

from traingate.archive.baselines import store_baselines
from traingate.archive.export import export_suites
from traingate.archive.layout import new_judging
from traingate.records.files import write_json
from traingate.records.plan import Plan
from traingate.records.results_folder import make_ignored_folder
from traingate.records.summary import Summary, without_drawings


def archive_build(plan: Plan, summary: Summary) -> str:
    """Returns why it was not archived, or nothing. It never raises for a full or read-only disk."""
    if why := refusal(plan):
        return why
    archive = Path(plan["settings"]["archive_dir"])
    try:
        store(archive, summary)
    except OSError as error:
        return f"{archive} could not be written: {error.strerror}"
    if missing := list(export_suites(archive, plan, summary)):
        summary["not_exported"] = missing
    return ""


def store(archive: Path, summary: Summary) -> None:
    make_ignored_folder(archive / "builds")
    store_baselines(archive, summary)
    lean = without_drawings(summary)
    for case in (case for suite in lean["suites"] for case in suite["cases"]):
        case.pop("hosts", None)
    write_json(new_judging(archive, summary), {**lean, "not_archived": ""})


def refusal(plan: Plan) -> str:
    """Why the settings keep this build out of the archive, or nothing."""
    when = plan["settings"].get("archive_when") or {}
    if when.get("users") == []:
        return "archiving is switched off for this run"
    own = {"user": plan["user"], "plan": plan["ci"]["plan"] if plan["ci"] else ""}
    return "; ".join(
        f"the {what} is {name or 'not set'}, and archive_when.{what}s allows {', '.join(allowed) or 'none'}"
        for what, name in own.items()
        if (allowed := when.get(f"{what}s")) is not None and name not in allowed
    )
