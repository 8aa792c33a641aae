"""A resumed build keeps only runs of the code and inputs that it names, and sheds no failure."""

import os
import subprocess
import time

import pytest

from building import planned
from traingate.config.load_settings import load_settings
from traingate.config.overrides import parse_assignments
from traingate.errors import UserError
from traingate.plan.build import make_plan
from traingate.records.case_files import inherited_bytes, refuse_unless_own
from traingate.records.origin import named_files, survey

SUITE = """
    matrix: {n: [1, 2]}
    run:
      cwd: .
      env: {EXTRA: extra.ini}
      command: ["{{ python }}", tools/train.py, --config=settings.json, "@flags.txt", calls.txt, "{{ n }}"]
    checks: [{kind: bounds, metric: loss, below: 1.5}]
"""
TRAINER = "import sys\nopen(sys.argv[3], 'a').write('x')\nprint(f'step=1 loss={sys.argv[4]}')\n"


@pytest.fixture(scope="module")
def built(module_traingate):
    """One build in a git checkout, whose case n=2 fails."""
    gate = module_traingate
    gate.write("s.yaml", SUITE)
    gate.write("tools/train.py", TRAINER)
    for name in ("settings.json", "flags.txt", "extra.ini", "calls.txt", "src/model/layers.py", "notes.md"):
        gate.write(name, "1")
    gate.write(".gitignore", "calls.txt")
    git(gate.folder, "init")
    git(gate.folder, "add", ".")
    git(gate.folder, "commit", "-m", "first")
    gate.write("tools/untracked/data.py", "1")
    assert gate("run", "s.yaml", "--build", "b").returncode == 1
    return gate.folder


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def resume(built, monkeypatch):
    monkeypatch.chdir(built)
    return lambda *overrides: make_plan(
        load_settings({"build": "latest", "set": parse_assignments(overrides)})
    )


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("settings.json", "settings.json has changed"),
        ("flags.txt", "flags.txt has changed"),
        ("extra.ini", "extra.ini has changed"),
        ("src/model/layers.py", "tracked files"),
        ("tools/untracked/data.py", "Python files"),
        ("calls.txt", None),
        ("notes.md", "tracked files"),
    ],
)
def test_a_changed_input_trains_again_and_an_output_does_not(built, resume, name, why):
    path = built / name
    before, times = path.read_text(), path.stat()
    path.write_text("2")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    plan = resume()
    path.write_text(before)
    assert len(plan["jobs"]) == (2 if why else 0)
    assert not why or why in plan["notes"][1]
    assert resume()["jobs"] == []


def test_a_new_commit_trains_again(built, resume):
    git(built, "commit", "--allow-empty", "-m", "second")
    plan = resume()
    git(built, "reset", "HEAD~")
    assert len(plan["jobs"]) == 2
    assert "the commit is now" in plan["notes"][1]


@pytest.mark.parametrize(
    "narrowing",
    [
        "n=[1]",
        "exclude=[{n: 2}]",
        "skip=[{where: {n: 2}, reason: later}]",
        "checks=[{kind: bounds, metric: loss, below: 1.5, where: {n: 1}}]",
    ],
)
def test_a_failed_case_cannot_be_dropped(resume, narrowing):
    with pytest.raises(UserError, match=r"cannot resume without the case s/.*2"):
        resume(narrowing)


def test_a_new_file_of_metrics_trains_again_unless_it_lies_in_the_cases_folder(resume):
    assert len(resume("metrics=[{file: calls.txt}]")["jobs"]) == 2
    assert resume("metrics=[{file: '{{ case_dir }}/log'}]")["jobs"] == []


@pytest.mark.parametrize("word", ["-c%s", "cfg=[%s]", "echo $(cat %s)", "{path:%s}", "cat %s|wc"])
def test_a_file_is_named_in_any_usual_way(tmp_path, word):
    (file := tmp_path / "x.json").touch()
    assert set(named_files([("/", word % file)])) == {str(file)}


def test_data_is_prepared_again_when_its_input_changes(tmp_path):
    suite = """
        prepare: {d: {command: [cp, "{{ suite_dir }}/rows.csv", .]}}
        run: {command: [ls, "{{ prepared.d }}"]}
    """
    folders = []
    for rows in "112":
        (tmp_path / "rows.csv").write_text(rows)
        folders.append(planned(tmp_path, suite)["preparations"][0]["folder"])
    assert folders[0] == folders[1] != folders[2]


def test_a_case_that_passed_can_be_dropped(resume):
    assert [case["params"] for case in resume("n=[2]")["suites"][0]["cases"]] == [{"n": 2}]


def test_latest_is_never_an_older_build(built, resume):
    link = built / "results/latest"
    link.rename(built / "results/kept")
    try:
        with pytest.raises(UserError, match=r"did not start.*--build (b|kept)"):
            resume()
    finally:
        (built / "results/kept").rename(link)


@pytest.fixture
def leftover(tmp_path):
    """A log that was there when an attempt began, and that attempt's record."""
    log, folder = tmp_path / "train.log", tmp_path / "case"
    log.write_text("step=1 loss=2\n")
    folder.mkdir()
    job = {"folder": str(folder), "reads": [str(log)], "before": [], "stages": [], "programs": {}}
    return log, folder, {"started": time.time(), "ended": time.time(), "stages": [], "origin": survey(job)}


@pytest.mark.parametrize(
    ("now", "inherited"),
    [("step=1 loss=2\nstep=1 loss=3\n", 14), ("step=1 loss=2\n", 0), ("step=1 loss=3\nstep=2 loss=1\n", 0)],
)
def test_only_an_appended_file_has_an_inherited_part(leftover, now, inherited):
    log, _, record = leftover
    log.write_text(now)
    assert inherited_bytes(log, record) == inherited


def test_a_file_left_a_moment_ago_is_stale_whatever_the_clocks_say(leftover):
    log, folder, record = leftover
    with pytest.raises(UserError, match="is stale"):
        refuse_unless_own(log, folder, {**record, "started": 0}, "main")


@pytest.mark.parametrize("ahead", [-90, 90])
def test_files_are_dated_by_the_clock_of_their_server(leftover, ahead):
    log, folder, record = leftover
    record["origin"] |= {"clock_ahead": ahead, "leftovers": {}}
    os.utime(log, (record["ended"] + ahead,) * 2)
    refuse_unless_own(log, folder, record, "main")
    for offset, words in ((-30, "is stale"), (30, "after this run ended")):
        os.utime(log, (record["ended"] + ahead + offset,) * 2)
        with pytest.raises(UserError, match=words):
            refuse_unless_own(log, folder, record, "main")
