"""Real builds without Snakemake: the runner trains, and all else happens in this process."""

import subprocess
import sys
import textwrap
from pathlib import Path

from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan
from traingate.records.build_folder import call_folder
from traingate.workflow.check_suite import check_suite
from traingate.workflow.extract_suite import extract_suite
from traingate.workflow.start import start

FALLS = str(Path(__file__).parents[1] / "examples/plugins/falls.py")


def planned(folder, suite, **settings):
    (file := folder / "s.yaml").write_text(textwrap.dedent(suite))
    places = {
        "suites": [str(file)],
        "results": str(folder / "results"),
        "archive_dir": str(folder / "archive"),
    }
    return make_plan(load_settings(places | settings))


def trained(plan):
    start(plan)
    for job in call_folder(plan).glob("jobs/**/*.json"):
        subprocess.run([sys.executable, "-m", "traingate.launch", job], check=True)
    return plan


def judged(plan):
    extract_suite(plan, plan["suites"][0])
    return check_suite(plan, plan["suites"][0])
