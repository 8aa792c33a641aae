"""traingate replaces and deletes only what it wrote, and git sees none of that."""

import shutil
import subprocess

import pytest

from building import planned
from traingate.errors import UserError
from traingate.workflow.publish import prune
from traingate.workflow.start import start
from traingate.workflow.startup import report_failed_start

SUITE = "run: {command: [echo, step=1 loss=1]}"


def untracked(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True
    ).split()


def test_git_sees_only_the_projects_files_and_they_stay(traingate):
    own = {f"results/{name}": name for name in ("latest", "index.html", "step9/summary.json")}
    for name, text in (own | {"archive/notes.txt": "mine", "s.yaml": SUITE}).items():
        traingate.write(name, text)
    assert "results/traingate/b/report.html" in traingate("run", "s.yaml", "--build", "b").stdout
    assert traingate("report").returncode == 0
    assert {name: (traingate.folder / name).read_text() for name in own} == own
    assert untracked(traingate.folder) == sorted([*own, "archive/notes.txt", "s.yaml"])


def test_a_projects_index_and_gitignore_stay_beside_ours(tmp_path):
    (results := tmp_path / "results").mkdir()
    for name in ("index.html", ".gitignore"):
        (results / name).write_text("*.pt\n")
    untracked(tmp_path)
    for build in ("a", "b"):
        start(planned(tmp_path, SUITE, build=build))
    assert {(results / name).read_text() for name in ("index.html", ".gitignore")} == {"*.pt\n"}
    assert 'href="../traingate-index.html"' in (results / "latest/report.html").read_text()
    assert 'href="b/report.html"' in (results / "traingate-index.html").read_text()
    assert untracked(tmp_path) == ["results/.gitignore", "results/index.html", "s.yaml"]
    assert (tmp_path / ".git/info/exclude").read_text().count("/results/latest") == 1


@pytest.mark.parametrize("name", ["step9", "startup-failed"])
def test_a_folder_that_bears_a_builds_name_is_left_alone(tmp_path, name):
    (folder := tmp_path / "results" / name).mkdir(parents=True)
    (folder / "summary.json").write_text("mine")
    (folder.parent / "latest").symlink_to(name)
    with pytest.raises(UserError, match="did not make this"):
        start(planned(tmp_path, SUITE) | {"folder": str(folder)})
    report_failed_start(folder.parent, name, "why")
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("summary.json", "mine")]
    assert (folder.parent / "latest").resolve() == folder


def test_retention_spares_copies_and_files_that_were_added(tmp_path):
    results = tmp_path / "results"
    for build in ("a", "b", "c"):
        start(plan := planned(tmp_path, SUITE, build=build, keep_builds=1))
    shutil.copytree(results / "a", results / "kept", symlinks=True)
    (results / "b/notes.txt").write_text("mine")
    (results / "theirs").mkdir()
    for name in ("plan.json", "junit.xml"):
        (results / "theirs" / name).write_text('{"format": 1}')
    prune(plan)
    assert {path.name for path in results.glob("[!.]*")} == {
        "b",
        "c",
        "kept",
        "theirs",
        "latest",
        "index.html",
    }
    assert [path.name for path in (results / "b").iterdir()] == ["notes.txt"]
    assert (results / "kept/report.html").exists()
