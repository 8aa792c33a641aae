"""Hands the short summary to the user's command when the verdict changes, or something new fails."""

import subprocess
import sys

from traingate.archive.matching import left_out
from traingate.records.plan import Plan
from traingate.records.summary import Summary

TIMEOUT_SECONDS = 60


def notify(plan: Plan, summary: Summary) -> None:
    """A first build is news unless it passes, and a rerun of a few cases never is."""
    command = plan["settings"]["notify"]
    previous = summary["history"]["previous"] if "history" in summary else "pass"
    is_news = summary["verdict"] != previous or (
        "history" in summary and summary["history"].get("has_new_failure")
    )
    if not command or not is_news or any(map(left_out, summary["suites"])):
        return
    from traingate.report.text import short_summary

    try:
        text = short_summary(summary).encode(errors="replace")
        subprocess.run(command, input=text, timeout=TIMEOUT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"traingate: warning: `notify` failed: {error}", file=sys.stderr)
