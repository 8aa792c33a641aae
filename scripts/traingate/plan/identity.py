"""Which build a call belongs to: a new one, or an earlier one to resume."""

import os
import re
import subprocess
from argparse import ArgumentParser
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from traingate.config.load_suite import find_suites
from traingate.config.overrides import parse_value
from traingate.config.settings import Settings
from traingate.config.yaml_file import yaml_files
from traingate.errors import UserError
from traingate.records.build_folder import LATEST, is_build_id, load_plan
from traingate.records.plan import Plan
from traingate.records.summary import Ci

_WHAT_IS_TESTED = ("tier", "only", "trainer_args", "archive_dir", "max_ranks")


def build_id(settings: Settings, ci: Ci | None, now: datetime) -> str:
    results = Path(settings.results)
    if settings.build == LATEST:
        return _latest(results)
    if settings.build is not None:
        if not is_build_id(settings.build):
            raise UserError(f"--build {settings.build!r}: an id is up to 100 letters, digits and . _ + @ -")
        return settings.build
    prefix = re.sub(r"[^\w.-]+", "_", ci["build"]).strip("._-")[:60] + "-" if ci and ci["build"] else ""
    # The random end keeps apart two calls in the same second, which no look at the folder could.
    return f"{prefix}{now:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def _latest(results: Path) -> str:
    """Never an older build than the user last saw, whose pass would take the place of a failure."""
    if (results / LATEST / "plan.json").exists():
        return (results / LATEST).resolve().name
    plans = sorted(results.glob("*/plan.json"), key=lambda path: path.stat().st_mtime)
    if not plans:
        raise UserError(f"--build latest: there is no build in {results} yet")
    raise UserError(
        "--build latest: the latest call did not start, so there is nothing of it to resume. "
        f"Start a new build, or resume the earlier one with --build {plans[-1].parent.name}"
    )


def earlier_plan(folder: Path) -> Plan | None:
    return load_plan(folder) if (folder / "plan.json").exists() else None


def resumed_settings(settings: Settings, earlier: Plan) -> Settings:
    """A resumed build keeps what it tested, so that a narrower call cannot hide its failures."""
    before = earlier["settings"]
    kept = {key: before[key] for key in _WHAT_IS_TESTED if key not in settings.model_fields_set}
    kept["site"] = settings.site if "site" in settings.model_fields_set else before["site"] or earlier["site"]
    kept["set"] = {key: parse_value(text) for key, text in before["set"].items()} | settings.set
    given = settings.suites if "suites" in settings.model_fields_set else []
    replaced = {path.stem for path in find_suites(given)} if given else set()
    kept["suites"] = [
        entry
        for entry in before["suites"]
        if not replaced.issuperset(path.stem for path in yaml_files(Path(entry)) or [Path(entry)])
    ] + given
    return settings.model_copy(update=kept)


def profile_in(argv: list[str]) -> str | None:
    """
    >>> profile_in(["snakemake", "--profile", "slurm"]), profile_in(["run", "--", "--profile=gpu"])
    ('slurm', None)
    """
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--profile", nargs="?")
    profile: str | None = parser.parse_known_args(argv[1:])[0].profile
    return profile


def current_commit(folders: list[Path]) -> str | None:
    for folder in folders:
        try:
            answer = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True)
        except OSError:
            return None
        if answer.returncode == 0:
            return answer.stdout.strip()
    return None


def detect_ci(environ: Mapping[str, str]) -> Ci | None:
    """From a fixed list of variables: the whole environment may hold secrets.

    >>> detect_ci({"bamboo_buildResultKey": "ML-GATE-JOB1-8", "bamboo_buildNumber": "8"})["number"]
    '8'
    """

    def first(*names: str) -> str:
        return next(filter(None, (environ.get(name, "").strip() for name in names)), "")

    if number := first("bamboo_buildNumber"):
        key = first("bamboo_buildKey", "bamboo_planKey") or "bamboo"
        return Ci(
            system="bamboo",
            build=first("bamboo_buildResultKey") or f"{key}-{number}",
            number=number,
            plan=first("bamboo_planKey"),
            commit=first("bamboo_planRepository_revision", "bamboo_repository_revision_number"),
            link=first("bamboo_buildResultsUrl", "bamboo_resultsUrl"),
        )
    if first("JENKINS_URL", "JENKINS_HOME") and (number := first("BUILD_NUMBER")):
        return Ci(
            system="jenkins",
            build=first("BUILD_TAG") or f"jenkins-{number}",
            number=number,
            plan=first("JOB_NAME"),
            commit=first("GIT_COMMIT"),
            link=first("BUILD_URL"),
        )
    if first("GITLAB_CI") and (pipeline := first("CI_PIPELINE_ID")):
        return Ci(
            system="gitlab",
            build=f"gitlab-{pipeline}",
            number=first("CI_PIPELINE_IID") or pipeline,
            plan=first("CI_PROJECT_PATH"),
            commit=first("CI_COMMIT_SHA"),
            link=first("CI_JOB_URL", "CI_PIPELINE_URL"),
        )
    if first("GITHUB_ACTIONS") and (run := first("GITHUB_RUN_ID")):
        server, repository = first("GITHUB_SERVER_URL"), first("GITHUB_REPOSITORY")
        return Ci(
            system="github",
            build=f"github-{run}",
            number=first("GITHUB_RUN_NUMBER") or run,
            plan=first("GITHUB_WORKFLOW"),
            commit=first("GITHUB_SHA"),
            link=f"{server}/{repository}/actions/runs/{run}" if server and repository else "",
        )
    return None
