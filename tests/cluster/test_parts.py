"""The parts of an unattended build that need no build."""

import os
import time

import pytest

from traingate.plan.identity import detect_ci
from traingate.records.files import write_json
from traingate.workflow.claims import STALE_SECONDS, claim_path, identify, is_running, this_machine
from traingate.workflow.publish import prune


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            "bamboo_buildNumber=8 bamboo_buildResultKey=A-B-J-8 bamboo_planKey=A-B "
            "bamboo_planRepository_revision=abc bamboo_buildResultsUrl=https://ci/8",
            "bamboo A-B-J-8 8 A-B abc https://ci/8",
        ),
        (
            "JENKINS_URL=x BUILD_NUMBER=8 BUILD_TAG=jenkins-a-8 JOB_NAME=a GIT_COMMIT=abc BUILD_URL=https://ci/8",
            "jenkins jenkins-a-8 8 a abc https://ci/8",
        ),
        (
            "GITLAB_CI=true CI_PIPELINE_ID=99 CI_PIPELINE_IID=8 CI_PROJECT_PATH=a/b CI_COMMIT_SHA=abc "
            "CI_JOB_URL=https://ci/8",
            "gitlab gitlab-99 8 a/b abc https://ci/8",
        ),
        (
            "GITHUB_ACTIONS=true GITHUB_RUN_ID=99 GITHUB_RUN_NUMBER=8 GITHUB_WORKFLOW=w GITHUB_SHA=abc "
            "GITHUB_SERVER_URL=https://ci GITHUB_REPOSITORY=a/b",
            "github github-99 8 w abc https://ci/a/b/actions/runs/99",
        ),
    ],
)
def test_a_ci_build_is_identified(variables, expected):
    assert list(detect_ci(dict(pair.split("=") for pair in variables.split())).values()) == expected.split()


def test_a_stray_variable_is_no_ci():
    assert detect_ci({"CI": "true", "BUILD_NUMBER": "8", "GITHUB_SHA": "abc"}) is None


def claim(results, build, **keys):
    me = identify(os.getpid())
    content = {"build": build, "call": build, "host": "h", "machine": this_machine()}
    content |= {"controller": me, "cleaner": me, **keys}
    write_json(claim_path(results, build), content)
    return content


def test_a_claim_dies_with_its_process_or_its_heartbeat(tmp_path):
    assert is_running(tmp_path, claim(tmp_path, "alive"))
    assert not is_running(tmp_path, claim(tmp_path, "reused", controller=(os.getpid(), "1")))
    remote = claim(tmp_path, "remote", machine="elsewhere")
    assert is_running(tmp_path, remote)
    os.utime(claim_path(tmp_path, "remote"), (0, time.time() - STALE_SECONDS - 1))
    assert not is_running(tmp_path, remote)


def test_retention_deletes_only_old_idle_builds(tmp_path):
    results = tmp_path / "results"
    for age, name in enumerate(["new", "old", "running", "holder", "current", "outside"]):
        folder = (tmp_path if name == "outside" else results) / name
        write_json(folder / "plan.json", {"build": name, "folder": str(folder)})
        (folder / "junit.xml").touch()
        os.utime(folder / "plan.json", (0, 1000 - age))
    (results / "link").symlink_to(tmp_path / "outside")
    (results / "holder/archive").mkdir()
    write_json(results / "notes/plan.json", {})
    claim(results, "running")
    before = set(os.listdir(results))
    settings = {"keep_builds": 2, "archive_dir": str(results / "holder/archive")}
    prune({"build": "current", "preparations": [], "folder": str(results / "current"), "settings": settings})
    assert before - set(os.listdir(results)) == {"old"}
    assert (tmp_path / "outside/plan.json").exists()
