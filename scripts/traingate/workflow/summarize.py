"""The archive step: the suites' results become the build's summary, with its history."""

from datetime import UTC, datetime
from pathlib import Path

from traingate.archive.history import add_history
from traingate.archive.matching import left_out, overrides_of
from traingate.archive.store import archive_build, refusal
from traingate.records.plan import Plan
from traingate.records.summary import Place, SuiteResult, Summary, Verdict, worst
from traingate.report.findings import count_states
from traingate.workflow.rerun import unusual_folders, without_secrets

_PACKAGES = (
    "traingate",
    "snakemake",
    "numpy",
    "scipy",
    "scikit-learn",
    "mpi4py",
    "torch",
    "tensorflow",
    "jax",
)


def build_verdict(suites: list[SuiteResult], stopped: str) -> tuple[Verdict, str]:
    verdict = worst(suite["verdict"] for suite in suites)
    if stopped:
        return worst([verdict, "error"]), stopped
    if verdict == "skip":
        statuses = {case["status"] for suite in suites for case in suite["cases"]}
        if "ok" not in statuses:
            return "error", "nothing ran: all was skipped"
        example = ", as when --only selects one side of it" if "skipped" in statuses else ""
        return "error", f"nothing was checked: every comparison was skipped{example}"
    return verdict, ""


def summary_of(plan: Plan, suites: list[SuiteResult], stopped: str = "") -> Summary:
    """`stopped` says why the build is incomplete, if it is."""
    verdict, reason = build_verdict(suites, stopped)
    flags = unusual_folders(plan)
    if profile := plan.get("profile"):
        flags["profile"] = profile
    neighbours = [report.parent.name for report in Path(plan["folder"]).parent.glob("*/report.html")]
    return Summary(
        build=plan["build"],
        verdict=verdict,
        reason=reason,
        complete=not stopped,
        site=plan["site"],
        tier=plan["tier"],
        started=plan["started"],
        judged=datetime.now(UTC).isoformat(timespec="microseconds"),
        user=plan["user"],
        host=plan["host"],
        commit=plan["commit"],
        ci=plan["ci"],
        packages={},
        not_archived="",
        flags=flags,
        counts=dict(count_states(suites)),
        is_one_off="rerun" in plan,
        partial=any(map(left_out, suites)),
        place=Place(folder=plan["folder"], neighbours=neighbours),
        suites=suites,
    )


def archive(plan: Plan, suites: list[SuiteResult], stopped: str = "") -> Summary:
    if any(check["verdict"] != "pass" for suite in suites for check in suite["checks"]):
        from traingate.checks.hints import add_hints  # It loads every kind of check.

        add_hints(suites)
    planned = {suite["name"]: suite for suite in plan["suites"]}
    for suite in suites:
        suite["overrides"] = overrides_of(plan, planned[suite["name"]])
    summary = summary_of(plan, suites, stopped)
    summary["packages"] = _packages()
    summary = without_secrets(plan, summary)
    add_history(summary, Path(plan["settings"]["archive_dir"]))
    summary["not_archived"] = archive_build(plan, summary)
    checks = (check for suite in suites for check in suite["checks"])
    needing = next((c["name"] for c in checks if c.get("against") in ("history", "baseline")), "")
    if needing and summary["not_archived"] and not refusal(plan):
        summary["verdict"] = worst([summary["verdict"], "error"])
        summary["reason"] = summary["reason"] or f"{needing} needs the archive, and {summary['not_archived']}"
    return summary


def _packages() -> dict[str, str]:
    """The main ones of our own environment. Each case has a record of its trainer's."""
    from importlib.metadata import PackageNotFoundError, version

    found = {}
    for name in _PACKAGES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found
