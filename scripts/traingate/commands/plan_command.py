"""Validate suites and show the cases and commands that a run would start. Nothing is run or written.

Arguments after -- go to the trainer.

  traingate plan --tier weekly
  traingate plan my_suite.yaml --site catalyst --json
"""

import argparse
import json
import shlex
import sys
from typing import Any

from traingate.archive.durations import case_seconds
from traingate.commands.options import add_selection, settings_from, split_trainer_args
from traingate.launch.preview import planned_commands
from traingate.plan.build import make_plan, unjudgeable
from traingate.records.build_folder import jobs_of
from traingate.records.files import FORMAT
from traingate.records.job import Job
from traingate.records.plan import Plan, PlannedCase
from traingate.records.redaction import Redactor
from traingate.records.summary import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--commands", action="store_true", help="show each case's hooks and full launch command"
    )
    output.add_argument("--json", action="store_true", help="print cases, commands and checks as JSON")
    output.add_argument(
        "--yaml", action="store_true", help="print the suites after all layers, batteries expanded"
    )


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    argv, trainer_args = split_trainer_args(argv)
    return parser.parse_intermixed_args(argv, argparse.Namespace(trainer_args=trainer_args))


def main(arguments: argparse.Namespace) -> int:
    plan = make_plan(settings_from(arguments), case_seconds)
    if arguments.json or arguments.yaml or arguments.commands:
        plan = Redactor.of_plan(plan).hide(plan)
    if arguments.json:
        print(json.dumps(_as_json(plan)))
    elif arguments.yaml:
        _print_yaml(plan)
    else:
        print("\n".join(_listing(plan, arguments.commands)))
    return 0


def _listing(plan: Plan, with_commands: bool) -> list[str]:
    lines = []
    for suite in plan["suites"]:
        cases = suite["cases"]
        skipped = sum(bool(case["skip"]) for case in cases)
        ranks = sum(case["job"]["ranks"] for case in cases if case["job"])
        counts = (
            f"{_count(len(cases), 'case')}, {_count(ranks, 'rank')}, {_count(len(suite['checks']), 'check')}"
        )
        note = f"; skipped: {suite['skip']}" if suite["skip"] else f"; {skipped} skipped" if skipped else ""
        lines.append(f"{suite['name']}: {counts}{note}")
        lines += [f"  not covered: {gap}" for gap in suite["not_covered"]]
        width = max(len(case["id"]) for case in cases)
        for case in [] if suite["skip"] else cases:
            size = _count(case["job"]["ranks"], "rank") if case["job"] else ""
            skip = f"  skipped: {case['skip']}" if case["skip"] else ""
            lines.append(f"  {case['id']:{width}}  {size:>9}  {describe(case['params'])}{skip}".rstrip())
            if with_commands and case["job"]:
                lines += [f"      {shlex.join(command)}" for command in _all_commands(case["job"])]
    hours, unknown = _node_hours(plan)
    estimate = f"about {hours:.3g} node-hours going by the archive" + (
        f", and {unknown} new" if unknown else ""
    )
    if unknown == len(plan["jobs"]):
        estimate = "no earlier timings to estimate node-hours from"
    count = sum(len(job["cases"]) for job in plan["jobs"])
    totals = f"{_count(count, 'case')} in {_count(len(plan['jobs']), 'job')}"
    return [
        *lines,
        *unjudgeable(plan["suites"]),
        f"\nTier {plan['tier']} on site {plan['site']}: {totals}; {estimate}.",
    ]


def _all_commands(job: Job) -> list[list[str]]:
    before, after = ([hook["command"] for hook in hooks] for hooks in (job["before"], job["after"]))
    return [*before, *planned_commands(job), *after]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _node_hours(plan: Plan) -> tuple[float, int]:
    """The estimate, and how many jobs it leaves out for lack of history."""
    jobs = list(zip(plan["jobs"], jobs_of(plan), strict=True))
    seconds = sum((job["seconds"] or 0) * cases[0]["nodes"] for job, cases in jobs)
    return seconds / 3600, sum(job["seconds"] is None for job, _ in jobs)


def _as_json(plan: Plan) -> dict[str, Any]:
    hours, unknown = _node_hours(plan)
    suites = [
        {
            "name": suite["name"],
            "reason": suite["skip"],
            "not_covered": suite["not_covered"],
            "cases": [_case_as_json(case) for case in suite["cases"]],
            "checks": [
                {"name": c["name"], "kind": c["kind"], "params": c["params"], "reason": c["skip"]}
                for c in suite["checks"]
            ],
        }
        for suite in plan["suites"]
    ]
    return {
        "format": FORMAT,
        "site": plan["site"],
        "tier": plan["tier"],
        "jobs": len(plan["jobs"]),
        "node_hours": None if unknown == len(plan["jobs"]) else hours,
        "suites": suites,
    }


def _case_as_json(case: PlannedCase) -> dict[str, Any]:
    job = case["job"]
    last = job["stages"][-1] if job else None
    return {
        "id": case["id"],
        "params": case["params"],
        "skipped": bool(case["skip"]),
        "reason": case["skip"],
        "ranks": job and job["ranks"],
        "nodes": job and job["nodes"],
        "command": last and last["command"],
        "env": last and last["env"],
        "launch": planned_commands(job) if job else [],
        "before": job and job["before"],
        "after": job and job["after"],
    }


def _print_yaml(plan: Plan) -> None:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.width = 110
    for suite in plan["suites"]:
        print(f"--- # {suite['name']}.yaml")
        yaml.dump(json.loads(json.dumps(suite["settings"])), sys.stdout)
