"""Turning the probe on: the variables through which it enters the ranks, and the stages of an audit."""

import os
import sys
from importlib.util import find_spec
from typing import Any

from traingate.audit.folders import MAIN, REFERENCE, probe_folder, replay_folder
from traingate.generate.pasted import launches
from traingate.records.starts import probe_variable

AUDIT_STEPS = 20


def probe_variables(
    probe: dict[str, Any] | None, folder: str, stage: str, env: dict[str, str | None]
) -> dict[str, str | None]:
    if not probe or not probe["enabled"]:
        return {}
    options = {key: probe[key] for key in ("steps", "dropout", "perturb")}
    options["folder"] = str(probe_folder(folder, stage))
    if probe.get("any_ranks"):
        options["any_ranks"] = True
    if probe["reference"]:
        options |= {key: probe[key] for key in ("role", "resume_with", "in_place") if key in probe}
        options |= {"replay": str(replay_folder(folder)), "versus": bool(probe["versus"])}
    package = find_spec("traingate_probe")
    assert package and package.origin
    boot = os.path.join(os.path.dirname(package.origin), "boot")
    return {
        "PYTHONPATH": f"{boot}:{env.get('PYTHONPATH', '${PYTHONPATH}') or ''}",
        **probe_variable(options),
    }


def versus_ranks(run: dict[str, Any]) -> int:
    return int(run["probe"]["versus_ranks"] or 1)


def with_reference(run: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Two templates, from which the audit's conductor makes the starts that it needs.

    `other` is the same section, rendered for the ranks of the second layout.
    """
    if not run["probe"]["enabled"]:
        return run
    probe = run["probe"] | {"steps": run["probe"]["steps"] or AUDIT_STEPS}
    second = {"command": other["probe"]["versus"] or other["command"], "ranks": versus_ranks(run)}
    if probe["versus"] and (other["launcher"] or {"kind": "local"})["kind"] in ("local", "itself"):
        second["launcher"] = {"kind": "itself" if launches(second["command"]) else "local"}
    any_ranks = {MAIN: probe["any_ranks"], REFERENCE: bool(probe["versus"]) and not probe["versus_ranks"]}
    stages = {
        name: stage | {"probe": probe | {"role": name, "any_ranks": any_ranks[name]}, "timeout": None}
        for name, stage in ((MAIN, run), (REFERENCE, other | second))
    }
    return run | {"command": None, "conducted": True, "stages": stages}


def conductor_of(case_folder: str) -> list[str]:
    return [sys.executable, "-P", "-m", "traingate.audit.conductor", case_folder]


def named_for(stage: str, keys: dict[str, Any]) -> dict[str, Any]:
    """With the stage's name in place of {stage}, which keeps the files of several runs apart."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return named_for(stage, value)
        if isinstance(value, list):
            return [named(item) for item in value]
        return value.replace("{stage}", stage) if isinstance(value, str) else value

    return {key: named(value) for key, value in keys.items()}
