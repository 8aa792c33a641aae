"""Failures that the owner knows of. They do not fail the build until they expire, and never pass."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from traingate.checks.outcome import FlawKind
from traingate.records.summary import CheckResult, Params


def apply_known_failures(
    check: CheckResult,
    flaws: frozenset[FlawKind],
    values: Params,
    known_failures: Iterable[Mapping[str, Any]],
    today: date,
) -> None:
    """`flaws` are those of the evidence behind the verdict. An entry covers only those that it lists."""
    fitting = [
        known
        for known in known_failures
        if known["check"] == check["name"]
        and all(name in values and values[name] in wanted for name, wanted in known["where"].items())
    ]
    is_unexplained = check["verdict"] == "error" and not flaws
    if not fitting or check["verdict"] == "skip" or is_unexplained or not flaws <= {"nan", "missing"}:
        return
    if not (fitting := [known for known in fitting if flaws <= set(known.get("covers", ()))]):
        check["message"] += f"; its entry as a known failure lacks `covers: [{', '.join(sorted(flaws))}]`"
        return
    known = max(fitting, key=lambda entry: entry["expires"])
    note = f"{known['reason']} (until {known['expires']})"
    if check["verdict"] == "pass":
        check["known"] = note
        check.setdefault("warnings", []).append(f"this known failure now passes; remove its entry: {note}")
    elif today > date.fromisoformat(known["expires"]):
        check["message"] += f"; its entry as a known failure has expired: {note}"
    else:
        check["known"], check["verdict"] = note, "skip"
        check["message"] = f"known failure, {note}: {check['message']}"
