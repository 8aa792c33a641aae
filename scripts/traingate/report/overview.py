"""The answer that every output begins with: did it pass?"""

from collections import Counter

from traingate.records.summary import Summary
from traingate.report.findings import STATES, UNFINISHED
from traingate.report.notes import failed_attempts
from traingate.report.words import counted, short_hash


def build_state(verdict: str, complete: bool) -> str:
    """One of pass, fail, error and incomplete."""
    if not complete:
        return "incomplete"
    return verdict if verdict in ("pass", "fail") else "error"


def headline(summary: Summary, counts: Counter[str]) -> str:
    state = build_state(summary["verdict"], summary["complete"])
    if state == "incomplete":
        return "Failed, and incomplete" if summary["verdict"] == "fail" else "Incomplete"
    if state == "pass":
        remarks = [f"with {counted(counts['known'], 'known failure')}"] if counts["known"] else []
        remarks += ["after an earlier attempt failed"] if failed_attempts(summary) else []
        return ", ".join(["Passed", *remarks])
    if state == "fail":
        return "Failed"
    return "Not judged" if counts["error"] and not any(counts[end] for end in UNFINISHED) else "Did not pass"


def explanation(summary: Summary) -> str:
    """Why the build as a whole has no verdict to trust, or nothing."""
    if summary["complete"]:
        return summary["reason"] or ("Nothing ran." if summary["verdict"] == "skip" else "")
    reason = f" ({summary['reason'].removeprefix('incomplete: ').rstrip('.')})" if summary["reason"] else ""
    return f"This build is incomplete{reason}, so it has not passed."


def tally(counts: Counter[str]) -> str:
    """
    >>> tally(Counter({"fail": 1, "pass": 5, "ok": 3, "lost": 1}))
    '6 checks: 1 failed, 5 passed. 4 cases: 1 lost, 3 ran.'
    """
    merged = counts + Counter(blocked=counts["error"])
    sentences = []
    for noun, good, states in (
        ("check", "pass", ("fail", "blocked", "known", "pass", "skip")),
        ("case", "ok", (*UNFINISHED, "ok", "skipped")),
    ):
        parts = [
            counted(merged[state], STATES[state])
            if state == "known"
            else f"{merged[state]:,} {STATES[state]}"
            for state in states
            if merged[state]
        ]
        total = counted(sum(merged[state] for state in states), noun)
        if len(parts) == 1 and merged[good]:
            sentences.append(f"{total} {STATES[good]}.")
        elif parts:
            sentences.append(f"{total}: {', '.join(parts)}.")
    return " ".join(sentences)


def identity(summary: Summary) -> str:
    commit = f", commit {short_hash(summary['commit'])}" if summary["commit"] else ""
    return f"build {summary['build']} (site {summary['site']}, tier {summary['tier']}{commit})"
