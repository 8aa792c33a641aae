import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.builds import build, moment, suite
from traingate.archive.durations import case_seconds
from traingate.archive.layout import list_builds
from traingate.archive.reading import find_build
from traingate.archive.store import archive_build, store
from traingate.errors import UserError
from traingate.records.files import write_json

AXES = {"variant": ["gcc", "clang"], "model": ["a", "b"], "n": [1, 2]}
EXPORT = {"metric": "loss", "columns": [{"model": ["a"]}, {"model": ["b"]}]}


def plan(archive, number="7", export=None, **settings):
    return {
        "settings": {"archive_dir": str(archive), **settings},
        "user": "ci",
        "ci": {"plan": "LBANN-WD", "number": number} if number else None,
        "suites": [{"name": "s", "export": export}],
    }


def matrix(**more):
    return suite(axes=AXES, **{"value": lambda p: {"a": 96.5, "b": 90}[p["model"]] + p["n"] / 3, **more})


def text(archive, variant="gcc"):
    return archive / "LBANN-WD" / "local" / variant / "s.txt"


@given(name=st.text(), site=st.text(min_size=1), tier=st.text(max_size=300))
def test_any_names_stay_inside_and_are_found_again(tmp_path_factory, name, site, tier):
    archive = tmp_path_factory.mktemp("archive")
    store(archive, build(0, build=name, site=site, tier=tier))
    (file,) = archive.glob("builds/*/*/*.json")
    assert list_builds(archive, site, tier)[0].judgings == [file]
    assert find_build(archive, name)["build"] == name


def test_each_judging_is_a_new_file_without_drawings(tmp_path):
    assert archive_build(plan(tmp_path), build(0, suite(verdict="fail"))) == ""
    (first,) = tmp_path.rglob("*.json")
    content = first.read_bytes()
    archive_build(plan(tmp_path), build(0))
    assert first.read_bytes() == content
    assert b'"tail"' not in content
    assert find_build(tmp_path, "b0")["verdict"] == "pass"


def test_an_ambiguous_or_unknown_id_is_refused(tmp_path):
    for number in range(2):
        store(tmp_path, build(number, build="twin"))
    with pytest.raises(UserError, match="2 builds are called 'twin'"):
        find_build(tmp_path, "twin")
    with pytest.raises(UserError, match="did you mean 'twin'"):
        find_build(tmp_path, "twim")
    assert find_build(tmp_path, "latest")["started"] == moment(1)


def test_latest_never_quietly_means_an_older_build(tmp_path):
    store(tmp_path, build(0))
    write_json(tmp_path / "latest/summary.json", build(0))
    assert find_build(tmp_path, "latest", results=tmp_path)["build"] == "b0"
    write_json(tmp_path / "latest/summary.json", build(1, not_archived="the disk is full"))
    with pytest.raises(UserError, match=r"b1, is not in .*the disk is full.* is b0"):
        find_build(tmp_path, "latest", results=tmp_path)


@pytest.mark.parametrize(
    ("when", "number", "why"),
    [
        ({"users": ["ci"], "plans": ["LBANN-WD"]}, "7", ""),
        ({"users": ["lbannusr"]}, "7", "the user is ci, and archive_when.users allows lbannusr"),
        ({"plans": ["A", "B"]}, "7", "the plan is LBANN-WD, and archive_when.plans allows A, B"),
        ({"plans": ["A"]}, None, "the plan is not set, and archive_when.plans allows A"),
        ({"users": []}, "7", "archiving is switched off for this run"),
    ],
)
def test_who_may_archive(tmp_path, when, number, why):
    assert archive_build(plan(tmp_path, number, EXPORT, archive_when=when), build(0, matrix())) == why
    assert bool(os.listdir(tmp_path)) == (not why)


def test_a_full_disk_loses_nothing_else(tmp_path, monkeypatch):
    archive_build(plan(tmp_path, export=EXPORT), build(0, matrix()))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", lambda *paths: full(None))
    assert "No space left" in archive_build(plan(tmp_path, "8", EXPORT), build(1, matrix()))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_the_text_line_is_lbanns_and_a_rerun_replaces_it(tmp_path):
    text(tmp_path).parent.mkdir(parents=True)
    text(tmp_path).write_bytes(b"3, 1.000000, 2.000000\n")
    archive_build(plan(tmp_path, export=EXPORT), build(0, matrix(value=5.0)))
    missed_tolerance = matrix(verdict="fail")
    missed_tolerance["cases"][1]["lowest"] = 12.25
    assert archive_build(plan(tmp_path, export=EXPORT), build(1, missed_tolerance)) == ""
    assert text(tmp_path).read_bytes() == b"3, 1.000000, 2.000000\n7, 12.250000, 90.333333\n"
    assert text(tmp_path, "clang").read_bytes() == b"7, 96.833333, 90.333333\n"


@pytest.mark.parametrize(
    ("key", "good", "bad", "why"),
    [
        ("status", "ok", "crashed", "ended as crashed"),
        ("verdict", "pass", "error", "the check c could not be judged"),
        ("value", 1.0, None, "column 2 has no finite loss"),
    ],
)
def test_a_fault_costs_only_its_own_compilers_line(tmp_path, key, good, bad, why):
    faulty = matrix(**{key: lambda p: bad if p == {"variant": "gcc", "model": "b", "n": 2} else good})
    summary = build(0, faulty)
    assert archive_build(plan(tmp_path, export=EXPORT), summary) == ""
    assert why in summary["not_exported"][0]
    assert not text(tmp_path).exists()
    assert text(tmp_path, "clang").exists()
    assert len(list_builds(tmp_path)) == 1


def test_a_part_of_the_matrix_gives_no_line(tmp_path):
    archive_build(plan(tmp_path, export=EXPORT, only=["n=1"]), summary := build(0, matrix()))
    assert "only a part" in summary["not_exported"][0]
    assert not text(tmp_path).exists()


def test_builds_that_end_at_once_lose_no_file_and_no_line(tmp_path):
    def end(number):
        summary = build(number, matrix())
        return archive_build(plan(tmp_path, str(number), EXPORT), summary) or summary.get("not_exported", "")

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(end, range(30))) == {""}
    assert len(list_builds(tmp_path)) == 30
    assert sorted(int(line.split(",")[0]) for line in text(tmp_path).read_text().splitlines()) == [*range(30)]


def test_typical_seconds_come_from_the_latest_whole_runs(tmp_path):
    assert case_seconds(tmp_path / "absent", "local") == {}
    runs = [(900, "ok")] * 5 + [(10, "ok"), (99, "ok"), (11, "ok"), (1, "crashed"), (1, "crashed")]
    for number, (seconds, status) in enumerate(runs):
        own = suite(status=status)
        own["cases"][0]["seconds"] = seconds
        store(tmp_path, build(number, own))
    assert case_seconds(tmp_path, "local") == {("s", "case"): 11}
