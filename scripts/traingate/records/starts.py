"""The starts of a conducted case. Its planned stages are only templates, and its record says what ran."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False  # The runner imports this, and typing would slow it.
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from traingate.records.job import Job, Record, Stage, StageRecord

PROBE_VARIABLE = "TRAINGATE_PROBE"
_OWN_KEYS = ("name", "like", "after", "rotate", "may_fail", "holds_nodes", "timeout", "silence")


def probe_options(stage: Stage) -> dict[str, Any] | None:
    text = stage["env"].get(PROBE_VARIABLE)
    return json.loads(text.replace("$${", "${")) if text else None


def probe_variable(options: Mapping[str, Any]) -> dict[str, str | None]:
    return {PROBE_VARIABLE: json.dumps(options).replace("${", "$${")}


def stage_like(job: Job, start: Mapping[str, Any]) -> Stage:
    """A start, as a conductor asks for it or as a record tells of it."""
    name, template = start["name"], next(stage for stage in job["stages"] if stage["name"] == start["like"])
    env = {key: value and value.replace("{stage}", name) for key, value in template["env"].items()}
    if options := probe_options(template):
        folder = os.path.join(os.path.dirname(options["folder"]), name)
        env |= probe_variable(options | start.get("probe", {}) | {"folder": folder})
    words = [*template["command"], *map(str, start.get("words", []))]
    stage: Any = {**template, "rotate": 0, **{key: start[key] for key in _OWN_KEYS if key in start}}
    stage.update(command=[word.replace("{stage}", name) for word in words], env=env)
    made: Stage = stage
    return made


def as_started(job: Job, record: Record | None) -> Job:
    """The job with the stages that ran. The trainer as it is comes last, where readers look by default."""
    started = record["stages"] if record else []
    is_conducted = "conductor" in job and started
    stages = [stage_like(job, start) for start in reversed(started)] if is_conducted else planned_stages(job)
    ranks = {start["name"]: start["ranks"] for start in started if "ranks" in start}
    return {
        **job,
        "stages": [{**stage, "ranks": ranks.get(stage["name"], stage["ranks"])} for stage in stages],
    }


def planned_stages(job: Job) -> list[Stage]:
    """With each template as a start of its own name."""
    if "conductor" not in job:
        return job["stages"]
    return [stage_like(job, {"name": stage["name"], "like": stage["name"]}) for stage in job["stages"]]


def telling_stages(job: Job, record: Record) -> list[StageRecord]:
    """Those whose logs are evidence. The probe alters the later starts of a conducted case."""
    return record["stages"][:1] if "conductor" in job else record["stages"]
