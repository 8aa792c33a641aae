"""What changed, whether to suspect the cluster, and what to run next."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from traingate.records.summary import Onset, Summary, has_acceptable_value
from traingate.report.findings import UNFINISHED
from traingate.report.incidents import Incident
from traingate.report.words import clip, counted, short_hash, some

REASON_TO_FILL_IN = "WHY"
CASE_AS_CHECK = "run"  # what JUnit and `bisect --check` call a case's own ending
_MOST_CHANGES = 5  # of each side


class NextStep(NamedTuple):
    purpose: str
    command: str


def onset_of(summary: Summary, incident: Incident) -> Onset | None:
    """A flaky failure has none that could be trusted."""
    first = incident.first
    own = first.suite["name"], first.result.get("last_good"), first.result.get("since")
    onsets = summary["history"]["onsets"] if "history" in summary and incident.news != "flaky" else []
    return next((onset for onset in onsets if (onset["suite"], onset["good"], onset["bad"]) == own), None)


def likely_cause(summary: Summary, incident: Incident) -> str:
    """A guess, with the facts that it rests on. Empty where there are none."""
    if node := incident.node:
        return (
            f"Probably the cluster: {some(node.nodes)}. All {node.bad} of these cases ran there, "
            f"and no axis explains them. {counted(node.good_elsewhere, 'case')} passed elsewhere, "
            f"and {node.good_there or 'none'} there."
        )
    if incident.first.state == "lost":
        # A build that was stopped also leaves lost cases, through no fault of the cluster's.
        return "The cluster: the trainer did not end these cases." if summary["complete"] else ""
    return ""


def what_changed(summary: Summary, incident: Incident) -> str:
    """Between its last good build and its first bad one."""
    if not (onset := onset_of(summary, incident)):
        return ""
    by_side: dict[str, list[str]] = {}
    for change in onset["differences"]:
        before, after = (clip(short_hash(text), 30) for text in (change["before"], change["after"]))
        by_side.setdefault(change["side"], []).append(f"{change['what']} {before} → {after}")
    told = (f"the {side}: {some(changes, _MOST_CHANGES)}" for side, changes in by_side.items())
    return "; ".join(told) or "nothing that is on record"


def investigations(summary: Summary, incident: Incident) -> Iterator[NextStep]:
    first, build = incident.first, summary["build"]
    if incident.node and not summary.get("is_one_off"):
        elsewhere = ["--rerun-failed", "--exclude-nodes", ",".join(incident.node.nodes)]
        yield NextStep("Rerun on other nodes", _command(summary, "run", "--build", build, *elsewhere))
        return
    if first.state in ("lost", "known"):
        return
    if first.rerun:
        yield NextStep("Reproduce it", first.rerun)
    if summary["not_archived"] or summary.get("is_one_off"):  # The others need the archive and the suite.
        return
    narrowed = ["--suite", first.suite["name"], "--check", first.name or CASE_AS_CHECK]
    if onset := onset_of(summary, incident):
        if onset["has_commits"]:
            yield NextStep(
                "Find the commit", _command(summary, "bisect", onset["good"], onset["bad"], *narrowed)
            )
        else:
            yield NextStep("Compare the builds", _command(summary, "compare", onset["good"], onset["bad"]))
    is_whole = summary["complete"] and not any(case["status"] in UNFINISHED for case in first.suite["cases"])
    if is_whole and first.check and has_acceptable_value(first.check):
        accept = _command(summary, "accept", build, *narrowed, "--reason", REASON_TO_FILL_IN)
        yield NextStep("If intended, accept it", accept)


def last_step(summary: Summary, incidents: list[Incident]) -> NextStep | None:
    """For the build as a whole."""
    if summary.get("is_one_off"):
        return None
    resume = _command(summary, "run", "--build", summary["build"])
    if not summary["complete"]:
        return NextStep("If it is no longer running, finish it", resume)
    if any(incident.first.state != "known" and not incident.node for incident in incidents):
        return NextStep("Train again only what did not pass", f"{resume} --rerun-failed")
    return None


def _command(summary: Summary, name: str, *arguments: str) -> str:
    words = ["traingate", name, *arguments]
    for setting, value in summary.get("flags", {}).items():
        if name in ("run", "bisect") or setting == "archive_dir":
            words += ["--" + setting.replace("_", "-"), value]
    return shlex.join(words)
