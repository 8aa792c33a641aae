"""Check that a site can run the suites, before the first unattended build. Nothing is trained.

It checks the configuration, the folders, the archive, the launchers and the trainers' Python; for the weekly
tier, also as ./weekly.sh would find them. Where a scheduler answers, it tests each request, and runs one
short task on a node. Exit status 1 means that a check failed.

  traingate doctor --tier weekly
"""

import argparse
import os
from itertools import chain

from traingate.commands.options import add_selection, settings_from
from traingate.plan.build import make_plan
from traingate.records.build_folder import jobs_of
from traingate.records.redaction import Redactor
from traingate.workflow.diagnosis import (
    Observation,
    check_archive,
    check_folders,
    check_programs,
    check_trainers,
    check_weekly_script,
)
from traingate.workflow.scheduler_diagnosis import check_schedulers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument(
        "--scheduler", metavar="NAME", help="check only this one (default: each that is installed)"
    )


def main(arguments: argparse.Namespace) -> int:
    plan = make_plan(settings_from(arguments))
    jobs = [job for cases in jobs_of(plan) for job in cases]
    planned = Observation(
        "ok" if jobs else "FAILED", f"site {plan['site']}, tier {plan['tier']}: {len(jobs)} to train"
    )
    findings = chain(
        [planned],
        check_folders(plan),
        check_archive(plan),
        check_programs(plan, jobs),
        check_trainers(jobs, dict(os.environ)),
        check_weekly_script(jobs) if plan["tier"] == "weekly" else (),
        check_schedulers(plan, arguments.scheduler),
    )
    failed, redactor = 0, Redactor.of_plan(plan)
    for finding in findings:
        print(f"{finding.level:<8} {redactor.hide(finding.text)}", flush=True)
        failed += finding.level == "FAILED"
    print(f"Not ready: {failed} failed." if failed else "Ready.")
    return 1 if failed else 0
