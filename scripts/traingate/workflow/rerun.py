"""The command that runs just some cases again, as this build ran them, even with its secrets hidden."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from traingate.records.plan import Plan, PlannedSuite
from traingate.records.redaction import Redactor
from traingate.records.results_folder import keep_cases_private
from traingate.records.secrets import MASK
from traingate.records.summary import Summary

DEFAULT_TIER = "quick"
_USUAL_FOLDERS = {"results": "results", "archive_dir": "archive"}


def rerun_command(plan: Plan, suite: PlannedSuite, case_ids: list[str]) -> str:
    if "rerun" in plan:
        return plan["rerun"]
    settings = plan["settings"]
    words = ["traingate", "run", as_typed(suite["file"])]
    if plan["tier"] != DEFAULT_TIER:
        words += ["--tier", plan["tier"]]
    if settings["site"]:
        words += [
            "--site",
            as_typed(settings["site"]) if os.path.isabs(settings["site"]) else settings["site"],
        ]
    for setting, path in unusual_folders(plan).items():
        words += ["--" + setting.replace("_", "-"), path]
    for key, value in settings["set"].items():
        if key not in suite["unused_overrides"]:
            words += ["--set", f"{key}={value}"]
    for case_id in case_ids:
        words += ["--only", f"{suite['name']}/{case_id}" if suite["from_battery"] else case_id]
    if profile := plan.get("profile"):
        words += ["--profile", profile]
    return shlex.join([*words, "--", *settings["trainer_args"]] if settings["trainer_args"] else words)


def without_secrets(plan: Plan, summary: Summary) -> Summary:
    """Every output and the archive are made from what this returns."""
    if (hidden := Redactor.of_plan(plan).hide(summary)) is summary:
        return summary
    with suppress(OSError):
        keep_cases_private(Path(plan["folder"]))
    for suite in hidden["suites"]:
        for result in (*suite["cases"], *suite["checks"]):
            if MASK in result.get("rerun", "") and "rerun" not in plan:
                result["rerun"] = result["rerun"].replace(" run ", f" run --secrets-from {plan['build']} ", 1)
    return hidden


def unusual_folders(plan: Plan) -> dict[str, str]:
    folders = {setting: as_typed(plan["settings"][setting]) for setting in _USUAL_FOLDERS}
    return {setting: path for setting, path in folders.items() if path != _USUAL_FOLDERS[setting]}


def as_typed(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(("..", "-")) else relative
