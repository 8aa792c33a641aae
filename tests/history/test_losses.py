"""Only a new history may wait, no experiment sets a level, and a regression stays one."""

import shutil
from pathlib import Path

import pytest

from building import judged, planned, trained
from history.builds import build, moment, past_values, suite
from history.builds import judged as archived
from traingate.archive.baselines import Baselines
from traingate.archive.lookback import Lookback
from traingate.archive.losses import Losses
from traingate.archive.matching import experiment_of
from traingate.archive.restarts import record_restart
from traingate.archive.store import store
from traingate.checks.history import judge_history
from traingate.errors import UserError
from traingate.records.files import write_json
from traingate.report.notes import notes_of
from traingate.workflow.summarize import archive

SUITE = """
    matrix: {model: [small]}
    vars: {t: 1}
    run: {command: [sh, -c, "echo step=1 t={{ t }} u=1; echo step=2 t={{ t }} u=1"]}
    checks:
      - {kind: history, metric: t, reduce: median, better: lower, min_builds: 3, rel_tol: 0.1}
      - {kind: bounds, metric: t, above: 0}
"""
WATCHED = {"checks": [{"kind": "history", "name": "c", "metric": "loss"}]}


def run(folder, text=SUITE, name="s", **settings):
    (file := folder / f"{name}.yaml").write_text(text.replace("\n    ", "\n"))
    plan = trained(planned(folder, text, suites=[str(file)], **settings))
    if name != "s":
        (folder / "s.yaml").unlink()
    summary = archive(plan, [judged(plan)])
    write_json(Path(plan["folder"], "summary.json"), summary)
    return summary


def watched(summary):
    return summary["suites"][0]["checks"][0]


@pytest.fixture(scope="module")
def gathered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gathered")
    builds = [run(folder) for _ in range(4)]
    assert [(watched(b)["verdict"], b["verdict"]) for b in builds] == [("skip", "pass")] * 3 + [
        ("pass", "pass")
    ]
    assert [note.kind for note in notes_of(builds[0]) if "s/history_t" in note.text[0]] == ["waiting"]
    (folder / "s.yaml").unlink()
    return folder


@pytest.fixture
def folder(gathered, tmp_path):
    return shutil.copytree(gathered, tmp_path / "copy", symlinks=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [("median", "max"), ("metric: t, r", "metric: u, r"), ("[small]", "[tiny]"), ("builds: 3", "builds: 9")],
)
def test_an_edit_that_resets_a_history_is_an_error(folder, old, new):
    summary = run(folder, SUITE.replace(old, new))
    assert (summary["verdict"], "lost" in watched(summary)) == ("error", True)


def test_a_lost_history_stays_an_error_until_it_is_accepted(folder):
    shutil.rmtree(folder / "archive")
    builds = [run(folder) for _ in range(4)]
    assert {summary["verdict"] for summary in builds} == {"error"}
    record_restart(folder / "archive", builds[-1], "s", [watched(builds[-1])], "a new disk")
    assert watched(run(folder))["verdict"] == "skip"


def test_renames(folder):
    slow = SUITE.replace("{t: 1}", "{t: 5}")
    assert (
        watched(run(folder, slow.replace("kind: history", "name: speed, kind: history")))["verdict"] == "fail"
    )
    assert "formerly: [s]" in watched(run(folder, slow, name="t"))["message"]


def test_a_renamed_site(tmp_path):
    (sites := tmp_path / "sites").mkdir()
    (sites / "old.yaml").write_text("max_ranks: 2")
    for _ in range(4):
        run(tmp_path, site="old")
    assert watched(run(tmp_path))["verdict"] == "skip"
    (sites / "old.yaml").rename(sites / "new.yaml")
    assert "the site old had one" in watched(run(tmp_path, site="new"))["message"]
    builds = tmp_path / "archive/builds"
    shutil.copytree(builds / "old", builds / "new", dirs_exist_ok=True)
    assert watched(run(tmp_path, site="new"))["verdict"] == "pass"


def test_a_new_case_may_wait(folder):
    summary = run(folder, SUITE.replace("[small]", "[small, large]"))
    assert [check["verdict"] for check in summary["suites"][0]["checks"][:2]] == ["pass", "skip"]


def test_a_history_that_is_never_kept_cannot_wait(tmp_path, monkeypatch):
    assert run(tmp_path, archive_when={"users": ["nobody-at-all"]})["verdict"] == "error"
    with monkeypatch.context() as patch:
        patch.setattr("traingate.archive.store.store", lambda *_: (tmp_path / "absent/file").touch())
        assert "history_t needs the archive" in run(tmp_path)["reason"]
    monkeypatch.setenv("bamboo_buildNumber", "40")
    assert [run(tmp_path)["verdict"] for _ in range(2)] == ["error", "pass"]


def week(number, value, verdict="pass", **more):
    return build(number, suite(kind="history", value=value, verdict=verdict, settings=WATCHED, **more))


def verdict_of(folder, value, better="lower", **more):
    past = past_values(folder, moment(999), "s", settings=WATCHED, **more)("c", "loss", {})
    return judge_history(past, [value], better=better, rel_tol=0.1, abs_tol=0, min_builds=3).verdict


@pytest.mark.parametrize("better", ["lower", "neither"])
def test_a_regression_stays_one_however_old(tmp_path, better):
    for number in range(130):
        store(tmp_path, week(number, 1.0) if number < 4 else week(number, 5.0, "fail"))
    assert [verdict_of(tmp_path, value, better) for value in (5, 1)] == ["fail", "pass"]
    for number in range(130, 180):
        store(tmp_path, week(number, 1.0))
    assert [verdict_of(tmp_path, value, better) for value in (5, 1)] == ["fail", "pass"]


def test_an_experiment_sets_no_level_and_its_accepted_one_is_its_own(tmp_path):
    builds = [week(n, 0.1, overrides={"x": "1"}) if n % 2 else week(n, 1.0) for n in range(10)]
    archived(tmp_path, *builds, slow := week(10, 5.0, "fail", overrides={"x": "2"}))
    own = experiment_of(slow["suites"][0])
    assert [verdict_of(tmp_path, 1), verdict_of(tmp_path, 5, experiment=own)] == ["pass", "fail"]
    record_restart(tmp_path, slow, "s", slow["suites"][0]["checks"], "a larger model")
    assert [verdict_of(tmp_path, 5), verdict_of(tmp_path, 5, experiment=own)] == ["fail", "pass"]


def test_audits_of_other_commands_are_no_history(tmp_path):
    def audit(number, script, verdict):
        settings = {"run": {"command": ["python", script], "probe": {"steps": number}}}
        return build(
            number, suite(verdict=verdict, file=f"results/.suites/{number}/s.yaml", settings=settings)
        )

    builds = [audit(0, "a.py", "fail"), audit(1, "b.py", "pass"), audit(2, "a.py", "pass")]
    archived(tmp_path, *builds)
    assert [watched(summary).get("news") for summary in builds] == ["new", None, "fixed"]


def first_baseline(number, **more):
    summary = build(number, suite(kind="unchanged", verdict="error", **more))
    for check in summary["suites"][0]["checks"]:
        check.update(baseline=check["params"], first=True)
    return summary


def test_a_baseline_follows_the_first_value_of_an_axis_and_ignores_experiments(tmp_path):
    archived(tmp_path, first_baseline(0, overrides={"x": "1"}), first_baseline(1, axes={"n": [1, 2]}))

    def found(axes, **params):
        return Baselines(Lookback(tmp_path, "local", "quick", moment(9), ["s"], axes)).read("c", params)

    wider = {"n": [1, 2], "dtype": ["a", "b"]}
    assert [found(wider, n=2, dtype=dtype) for dtype in "ab"] == [("b1", {"n": 2}), None]
    assert found({}) == ("b1", {"n": 1})


def test_a_deleted_or_renamed_baseline_is_lost(tmp_path):
    archived(tmp_path, first_baseline(0))
    look = Lookback(tmp_path, "local", "quick", moment(9), ["s"])

    def lost(*names):
        return Losses(look, Path("s.yaml"), tmp_path, [(n, {}) for n in names]).of(names[0], {}, "baseline")

    assert "whose file is gone" in lost("c") and "no longer has" in lost("d")
    assert not lost("d", "c")


def test_the_last_good_build_before_a_shift_did_not_fail(tmp_path):
    weeks = [week(0, 1.0), week(1, 1.0), week(2, 0.5, "fail"), week(3, 1.2), week(4, 1.2, "fail")]
    watched(weeks[-1])["shift"] = {"before": 1.0, "after": 1.2, "builds": 2}
    assert watched(archived(tmp_path, *weeks))["last_good"] == "b1"


def test_every_check_meets_an_unreadable_build(tmp_path):
    store(tmp_path, build(0, suite(kind="history")))
    next(tmp_path.rglob("*.json")).write_text("{")
    losses = Losses(Lookback(tmp_path, "local", "quick", moment(1), ["s"]), Path("s.yaml"), tmp_path, [])
    for _ in range(2):
        with pytest.raises(UserError, match="damaged"):
            losses.of("c", {}, "history")
