"""History that cannot be read is an error for what is judged by it, never "none yet"."""

import gzip
import shutil

import pytest

from history.builds import build, judged, moment, past_values, suite
from traingate.archive.baselines import Baselines
from traingate.archive.durations import case_seconds
from traingate.archive.history import add_history
from traingate.archive.lookback import Lookback
from traingate.archive.restarts import record_restart
from traingate.archive.store import store
from traingate.errors import UserError

SETTINGS = {"checks": [{"kind": "history", "name": "c", "metric": "loss"}]}


def past(archive):
    values = past_values(archive, moment(9), "s", axes={}, settings=SETTINGS)
    return values("c", "loss", {})


def accept(archive, summary):
    record_restart(archive, summary, "s", summary["suites"][0]["checks"], "intended")


@pytest.fixture
def archive(tmp_path):
    builds = [build(n, suite(kind="history", settings=SETTINGS)) for n in (0, 1, 1, 2)]
    for summary in builds:
        store(tmp_path / "archive", summary)
    accept(tmp_path / "archive", builds[-1])
    assert past(tmp_path / "archive") == [1, 1, 1]
    return tmp_path / "archive"


def test_an_archive_that_was_never_made_is_empty(tmp_path):
    assert past(tmp_path / "new") == []


@pytest.mark.parametrize("folder", ["", "builds", "builds/local/quick", "builds/local/quick/accepted"])
@pytest.mark.parametrize("replace", [lambda path: path.touch(), lambda path: path.symlink_to("/unmounted")])
def test_a_folder_out_of_reach(archive, folder, replace):
    shutil.rmtree(archive / folder)
    replace(archive / folder)
    with pytest.raises(UserError, match="archive"):
        past(archive)
    assert judged_without_storing(archive)["history"]["problems"]
    assert set(case_seconds(archive, "local")) <= {("s", "case")}


def judged_without_storing(archive):
    add_history(summary := build(5), archive)
    return summary


@pytest.mark.parametrize("pattern", ["*+b0+*", "*+b1+*", "accepted/*"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-9],
        lambda text: "",
        lambda text: '{"format": 1}\n',
        lambda text: text.replace('"format": 1', '"format": 99'),
        lambda text: text.replace('"checks": [{"name"', '"checks": [{"nome"'),
    ],
)
def test_a_damaged_file_is_named_and_no_older_judging_stands_in(archive, pattern, damage):
    victim = max((archive / "builds/local/quick").glob(pattern))
    victim.write_text(damage(victim.read_text()))
    with pytest.raises(UserError) as raised:
        past(archive)
    assert str(victim) in str(raised.value)


def test_a_value_that_became_nan_is_damage(archive):
    victim = next(archive.rglob("*+b0+*"))
    victim.write_text(victim.read_text().replace('"value": 1.0', '"value": NaN'))
    with pytest.raises(UserError, match=r"checks\.0\.value"):
        past(archive)


def test_odd_but_whole_values_are_no_damage(tmp_path):
    odd = suite(axes={"clip": [float("inf"), None, "\ud800"]})
    odd["cases"][0]["derived"] = {"shape": [1, {"a": 2}]}
    assert judged(tmp_path, build(0, odd), build(1))["history"]["problems"] == []


def with_baseline(number, verdict):
    summary = build(number, suite(kind="unchanged", verdict=verdict))
    summary["suites"][0]["checks"][0].update(
        baseline={"of": number}, **({"first": True} if verdict == "error" else {})
    )
    return summary


def baseline(archive, before=9):
    return Baselines(Lookback(archive, "local", "quick", moment(before), ["t", "s"])).read("c", {})


def test_the_baseline_is_the_first_build_until_another_is_accepted(tmp_path):
    builds = [with_baseline(n, verdict) for n, verdict in enumerate(["error", "pass", "fail", "fail"])]
    judged(tmp_path, *builds)
    assert baseline(tmp_path, before=0) is None
    assert baseline(tmp_path) == ("b0", {"of": 0})
    accept(tmp_path, builds[2])
    assert (baseline(tmp_path), baseline(tmp_path, before=2)) == (("b2", {"of": 2}), ("b0", {"of": 0}))
    assert not any(b'"of"' in file.read_bytes() for file in tmp_path.glob("builds/*/*/*.json"))


def test_a_failed_build_never_stands_in_for_a_lost_baseline(tmp_path):
    judged(tmp_path, with_baseline(0, "error"), with_baseline(1, "fail"))
    (first := next(tmp_path.rglob("*+first.json"))).write_text('{"format": 1}')
    with pytest.raises(UserError, match="baseline"):
        baseline(tmp_path)
    first.unlink()
    assert baseline(tmp_path) is None


def test_a_renamed_build_is_read_and_another_file_is_named(archive):
    for file in (folder := archive / "builds/local/quick").glob("*.json"):
        file.rename(folder / file.name.replace("+", " "))
    assert past(archive) == [1, 1, 1]
    (folder / "build.json").write_text("<html>")
    with pytest.raises(UserError, match=r"build\.json: is no archived build"):
        past(archive)


def test_a_compressed_build_is_unreadable_unless_the_plain_file_was_kept(archive):
    (plain,) = (archive / "builds/local/quick").glob("*+b0+*")
    plain.with_suffix(".json.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert past(archive) == [1, 1, 1]
    plain.unlink()
    with pytest.raises(UserError, match=r"\.json\.gz: .*restore this file"):
        past(archive)
