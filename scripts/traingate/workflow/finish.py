"""Judging and reporting whatever exists, outside Snakemake: after a fault, or on request."""

from pathlib import Path

from traingate.records.build_folder import load_plan
from traingate.records.summary import Summary
from traingate.workflow import perform
from traingate.workflow.order import ORDER, instances


def finish(folder: Path, reason: str) -> Summary:
    """`reason` says why the build was stopped; it is empty for a build that may be whole."""
    plan, steps = load_plan(folder), list(ORDER)
    for step in steps[steps.index("train") + 1 : steps.index("gate")]:
        for wildcards in instances(plan, step):
            getattr(perform, step)(plan, **wildcards, **({"stopped": reason} if step == "archive" else {}))
    return perform.judged(plan)
