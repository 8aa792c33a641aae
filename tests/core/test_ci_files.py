"""weekly.sh, and the workflows for GitHub and GitLab. Stand-ins take the place of those two servers."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

CI = Path(__file__).parents[2] / "examples/ci"
SUITE = "run: {command: [echo, step=1 loss=9]}\nchecks: [{kind: bounds, metric: loss, below: 5}]"
ARTIFACTS = [
    {"created_at": f"2020-01-0{run}", "workflow_run": {"id": run, "repository_id": 7} | origin}
    for run, origin in [
        (1, {"head_branch": "main", "head_repository_id": 7}),
        (2, {"head_branch": "main", "head_repository_id": 7}),
        (3, {"head_branch": "main", "head_repository_id": 8}),
        (4, {"head_branch": "mine", "head_repository_id": 7}),
    ]
]
GH = (
    'case "$1 $3" in "api ") cat "$SERVER/artifacts";; "run 2") cp "$SERVER/archive.tgz" .;; *) exit 9;; esac'
)
CURL = """
case "$*" in
  *--upload-file*) cp archive.tgz "$SERVER" ;;
  *) cp "$SERVER/archive.tgz" . && echo 200 || echo 404 ;;
esac
"""


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def fresh_checkout(traingate, name, **variables):
    """A function that runs a script in it, as a CI runner would."""
    server, folder = (
        traingate.folder / "server",
        traingate.write(f"{name}/config/suites/s.yaml", SUITE).parents[2],
    )
    env = os.environ | {"SERVER": str(server), "PATH": f"{server}:{os.environ['PATH']}", "TIER": "quick"}
    return lambda script: subprocess.run(["bash", "-ec", script], cwd=folder, env=env | variables).returncode


def judgings(archive):
    with tarfile.open(archive) as packed:
        return sum(name.endswith("+fail.json") for name in packed.getnames())


@pytest.mark.parametrize(("name", "schema"), [("github", "github-workflows"), ("gitlab", "gitlab-ci")])
def test_a_workflow_fits_its_schema(name, schema):
    command = ["check_jsonschema", "--builtin-schema", f"vendor.{schema}", CI / f"{name}.yml"]
    assert subprocess.run([sys.executable, "-m", *command]).returncode == 0


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_github_keeps_the_archive_of_the_main_branch_and_writes_the_summary(traingate):
    steps = {step.get("name"): step for step in YAML().load(CI / "github.yml")["jobs"]["gate"]["steps"]}
    program(traingate.folder / "server/gh", GH)
    for name, artifacts in (("first", []), ("second", ARTIFACTS)):
        traingate.write("server/artifacts", json.dumps({"artifacts": artifacts}))
        run = fresh_checkout(traingate, name, MAIN="main", GITHUB_STEP_SUMMARY="step.md")
        names = ("Fetch the archive", "Train and judge", "Write the summary")
        assert [run(steps[step]["run"]) for step in names] == [0, 1, 0]
        shutil.copy(traingate.folder / name / "archive.tgz", traingate.folder / "server")
    assert judgings(traingate.folder / "server/archive.tgz") == 2
    assert "still failing" in (traingate.folder / "second/step.md").read_text()


def test_gitlab_keeps_the_archive_of_the_main_branch_and_publishes_a_failure(traingate):
    job = YAML().load(CI / "gitlab.yml")["traingate"]
    program(traingate.folder / "server/curl", CURL)
    for name, branch in (("first", "main"), ("second", "mine")):
        run = fresh_checkout(traingate, name, CI_DEFAULT_BRANCH="main", CI_COMMIT_BRANCH=branch)
        assert run("\n".join(job["script"])) == 1
    assert judgings(traingate.folder / "server/archive.tgz") == 1
    published = [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
    assert all("still failing" in (traingate.folder / "second" / path).read_text() for path in published)


def test_weekly_sh_takes_the_trainers_python_and_doctor_tries_it(traingate):
    """A script stands in for a Python that has PyTorch."""
    program(trainers := traingate.folder / "my env/python", "exit 0")
    shell = {"PATH": f"{trainers.parent}:{os.environ['PATH']}"}
    traingate("init", ".", env=shell)
    traingate.write(
        "s.yaml", "run: {command: [python, t.py], probe: {steps: 2}}\nchecks: [{kind: unchanged}]"
    )
    _, path = subprocess.check_output(
        ["./weekly.sh", "--print-paths"], cwd=traingate.folder, env={}
    ).splitlines()
    assert shutil.which("python", path=os.fsdecode(path)) == str(trainers)

    def doctor():
        return traingate("doctor", "s.yaml", "--tier", "weekly", "--scheduler", "local", env=shell)

    assert doctor().returncode == 0
    program(trainers.with_name("squeue"), "echo no controller >&2; exit 1")
    done = traingate("doctor", "s.yaml", "--tier", "weekly", env=shell)
    assert done.returncode == 1 and "weekly.sh has `--profile slurm`, but Slurm does not" in done.stdout
    program(traingate.folder / "my gate/python", "exit 1")
    script = traingate.folder / "weekly.sh"
    script.write_text(script.read_text().replace("my env", "my gate"))
    done = doctor()
    assert done.returncode == 1 and "my gate/python, which has no PyTorch" in done.stdout
