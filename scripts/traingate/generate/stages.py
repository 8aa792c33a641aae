"""Turning the probe on: the variables through which it enters the ranks, and the stages of an audit."""

import json
import os
from importlib.util import find_spec
from typing import Any

from traingate.audit.folders import MAIN, RECORDED, REFERENCE, TWIN, probe_folder, replay_folder

AUDIT_STEPS = 20


def probe_variables(
    probe: dict[str, Any] | None, folder: str, stage: str, env: dict[str, str | None]
) -> dict[str, str | None]:
    if not probe or not probe["enabled"]:
        return {}
    options = {key: probe[key] for key in ("steps", "dropout", "perturb")}
    options["folder"] = str(probe_folder(folder, stage))
    if probe["reference"]:
        options |= {"role": stage, "replay": str(replay_folder(folder))}
    package = find_spec("traingate_probe")
    assert package and package.origin
    boot = os.path.join(os.path.dirname(package.origin), "boot")
    return {
        "PYTHONPATH": f"{boot}:{env.get('PYTHONPATH', '${PYTHONPATH}') or ''}",
        "TRAINGATE_PROBE": json.dumps(options).replace("${", "$${"),
    }


def with_reference(run: dict[str, Any], alone: dict[str, Any]) -> dict[str, Any]:
    """`alone` is the same section, rendered for one rank."""
    if not run["probe"]["enabled"]:
        return run
    probe = run["probe"] | {"steps": run["probe"]["steps"] or AUDIT_STEPS}
    calm = {"probe": probe | {"dropout": False}, "timeout": None}
    stages = {
        MAIN: run | {"probe": probe, "timeout": None},
        RECORDED: run | calm,
        REFERENCE: alone | calm | {"ranks": 1},
        TWIN: alone | calm | {"ranks": 1},
    }
    stages = {
        name: stage | named_for(name, {key: stage[key] for key in ("command", "env")})
        for name, stage in stages.items()
    }
    return run | {"command": None, "stages": stages}


def named_for(stage: str, keys: dict[str, Any]) -> dict[str, Any]:
    """With the stage's name in place of {stage}, which keeps the files of several runs apart."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return named_for(stage, value)
        if isinstance(value, list):
            return [named(item) for item in value]
        return value.replace("{stage}", stage) if isinstance(value, str) else value

    return {key: named(value) for key, value in keys.items()}
