import codecs
import subprocess

import pytest

from history.builds import build, suite
from traingate.archive.store import store
from traingate.checks.expected_table import _table, lookup
from traingate.commands import main
from traingate.commands.accept import choose, edits_for
from traingate.commands.suite_edit import set_number
from traingate.errors import UserError

SUITE = """
matrix: {n: [1, 2]}
run:
  pack: 2
  command: [sh, -c, 'echo step=1 loss={{ n }}.5; echo step=2 loss=0.25 accuracy=9{{ n }}']
metrics: [{format: key_value}]
checks:
  - {kind: expected, metric: loss, table: curves.csv, reduce: each}
  - {kind: expected, metric: accuracy, table: final.csv, better: higher}
  - kind: expected
    metric: loss
    value: 7  # a guess
"""


def test_an_accepted_build_passes_with_no_rerun(traingate):
    file = traingate.write("s.yaml", SUITE)
    table = traingate.write("final.csv", "site,n,accuracy\nfar,1,80\nlocal,1,99\n")
    assert traingate("run", "s.yaml", "--build", "one").returncode == 1
    assert traingate("accept", "one", "--reason", " ").returncode == 2

    shown = traingate("accept", "one", "--reason", "new data", "--dry-run")
    assert file.read_text() == SUITE
    subprocess.run(
        ["git", "apply", "--check"], input=shown.stdout, cwd=traingate.folder, text=True, check=True
    )
    assert traingate("accept", "one", "--reason", "new data").stdout == shown.stdout
    assert table.read_text() == (
        "site,n,accuracy,reason\nfar,1,80,\nlocal,1,91,new data (build one)\n"
        "local,2,92,new data (build one)\n"
    )
    assert (traingate.folder / "curves.csv").read_text().splitlines()[:2] == [
        "site,tier,n,step,loss,reason",
        "local,quick,1,1,1.5,new data (build one)",
    ]
    assert "    value: 0.25  # a guess  # accepted: new data (build one)\n" in file.read_text()
    assert traingate("accept", "one", "--reason", "new data").stdout == ""
    assert traingate("run", "s.yaml", "--build", "one").returncode == 0


def expected(table, measured, axes=None, better="neither", row=None, **more):
    (table.parent / "s.yaml").touch()
    own = suite(axes=axes, kind="expected", file=str(table.parent / "s.yaml"), **{"verdict": "fail", **more})
    own["settings"] = {"checks": [{"better": better}]}
    for check in own["checks"]:
        check["table"] = {"file": str(table), "column": "loss"} | ({"row": row} if row else {})
        check["measured"] = measured(check["params"]) if callable(measured) else measured
    return build(0, own)


def accept(summary, reason="why"):
    for edit in edits_for(summary, choose(summary, None, None), reason):
        edit.write()
    _table.cache_clear()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"measured": {"": None}}, "no finite value"),
        ({"measured": {"1": 1.0, "2": None}}, "no finite value"),
        ({"measured": {}}, "no finite value"),
        ({"measured": {"": 1.0}, "status": lambda p: ["ok", "crashed"][p["n"]]}, "n=1 ended as crashed"),
    ],
)
def test_crashes_and_nan_are_refused(tmp_path, faults, message):
    with pytest.raises(UserError, match=message):
        accept(expected(tmp_path / "t.csv", axes={"n": [0, 1]}, **faults))
    assert not (tmp_path / "t.csv").exists()


def test_an_axis_that_was_narrowed_to_one_value_is_still_a_key(tmp_path):
    accept(expected(tmp_path / "t.csv", {"": 1.0}, {"n": [2]}))
    with pytest.raises(UserError, match="no expected loss"):
        lookup(
            {"file": str(tmp_path / "t.csv"), "column": "loss"}, {"site": "local", "tier": "quick", "n": 1}
        )


def command(tmp_path, *summaries, reason="new data"):
    for summary in summaries:
        store(tmp_path, summary)
    return main(["accept", "b0", "--reason", reason, "--archive-dir", str(tmp_path)])


@pytest.mark.parametrize("overridden", [False, True])
def test_a_number_that_judges_another_site_is_not_changed(tmp_path, capsys, overridden):
    summary = expected(tmp_path / "t.csv", {"": 2.0})
    del summary["suites"][0]["checks"][0]["table"]
    summary["suites"][0]["settings"] = {"checks": [{"kind": "expected", "value": 1}]}
    checks = "checks: [{kind: expected, value: 1}]"
    (tmp_path / "s.yaml").write_text(f"{checks}\n" + f"sites: {{far: {{{checks}}}}}\n" * overridden)
    assert command(tmp_path, summary, build(1, site="far")) == (0 if overridden else 2)
    assert ("value: 2" in (tmp_path / "s.yaml").read_text()) == overridden
    assert ("also judges the site far" in capsys.readouterr().err) != overridden


def test_the_reports_stand_in_for_a_reason_is_no_reason(tmp_path):
    assert command(tmp_path, expected(tmp_path / "t.csv", {"": 1.0}), reason="WHY") == 2


@pytest.mark.parametrize(
    ("where", "damage"),
    [
        ("check", {"measured": {"": "1"}}),
        ("check", {"measured": {"": float("nan")}}),
        ("check", {"table": {}}),
        ("check", {"cases": ["gone"]}),
        ("suite", {"file": None}),
        ("suite", {"settings": {"checks": 7}}),
    ],
)
def test_a_build_of_the_wrong_shape_is_refused(tmp_path, capsys, where, damage):
    summary = expected(tmp_path / "t.csv", {"": 1.0})
    {"suite": summary["suites"][0], "check": summary["suites"][0]["checks"][0]}[where].update(damage)
    assert command(tmp_path, summary) == 2
    assert "damaged" in capsys.readouterr().err
    assert not (tmp_path / "t.csv").exists()


def test_a_stopped_build_is_refused(tmp_path):
    with pytest.raises(UserError, match="stopped"):
        accept(expected(tmp_path / "t.csv", {"": 1.0}) | {"complete": False})


def test_a_shared_row_stays_for_other_sites_and_passing_cases(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("# nightly\nloss,time\n5,1\n")
    accept(expected(table, {"": 2.0}, {"n": [1, 2]}, verdict=lambda p: ["pass", "fail"][p["n"] - 1]), "=1+1")
    assert table.read_text() == "# nightly\nloss,time,site,n,reason\n5,1,,,\n2,1,local,2,'=1+1 (build b0)\n"


def test_a_spreadsheets_file_keeps_its_form(tmp_path):
    table = tmp_path / "t.csv"
    table.write_bytes(codecs.BOM_UTF8 + b'Cluster;Loss;Reason\r\nfar;0,5;"a\r\nb"\r\n\r\nLOCAL;0,75;old\r\n')
    accept(expected(table, {"": 1.234}))
    assert table.read_bytes() == (
        codecs.BOM_UTF8 + b'Cluster;Loss;Reason\r\nfar;0,5;"a\r\nb"\r\n\r\nLOCAL;1,2340;why (build b0)\r\n'
    )


def test_a_table_keyed_by_row_names(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("Model_name,  time, loss\nalexnet,     65.0, 1.5\nlenet,       3.0,  0.5\n")
    accept(expected(table, {"": 0.25}, {"variant": ["gcc"]}, row="lenet"))

    def stored(column, site="local", variant="gcc"):
        return lookup(
            {"file": str(table), "column": column, "row": "lenet"}, {"site": site, "variant": variant}
        )

    assert [stored("loss"), stored("time"), stored("loss", "far"), stored("loss", variant="icc")] == [
        0.25,
        3,
        0.5,
        0.5,
    ]


def test_a_shorter_curve_leaves_no_old_step(tmp_path):
    table = tmp_path / "t.csv"
    accept(expected(table, {"1": 3.0, "2": 2.0, "3": 1.0}))
    accept(expected(table, {"1": 4.0, "2": 2.5}))
    assert lookup({"file": str(table), "column": "loss"}, {"site": "local", "tier": "quick"}) == {
        1: 4,
        2: 2.5,
    }


@pytest.mark.parametrize(("better", "value"), [("lower", "6"), ("higher", "1"), ("neither", "3")])
def test_repeats_share_one_row(tmp_path, better, value):
    table = tmp_path / "t.csv"
    accept(expected(table, lambda p: {"": [1.0, 2.0, 6.0][p["repeat"] - 1]}, {"repeat": [1, 2, 3]}, better))
    assert table.read_text().splitlines()[1:] == [f"local,quick,{value},why (build b0)"]


def test_keys_that_cannot_be_told_apart_are_refused(tmp_path):
    with pytest.raises(UserError, match="cannot tell"):
        accept(expected(tmp_path / "t.csv", lambda p: {"": float(ord(p["m"]))}, {"m": ["a", "A"]}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("c: {k: 1, t: 5}  # note\n", "c: {k: 1, t: 0.5}  # note\n"),
        ("c: {k: é }\n", "c: {k: é, t: 0.5 }\n"),
        ("c: {k: 1,}\n", "c: {k: 1, t: 0.5}\n"),
        ("c:\n  k: [1]  # note\nd: 2", "c:\n  k: [1]  # note\n  t: 0.5\nd: 2"),
        ("c:\n  k:\n    - 1\n", "c:\n  t: 0.5\n  k:\n    - 1\n"),
        ("c:\n  t:\n  k: 1\n", "c:\n  t: 0.5\n  k: 1\n"),
        ("c:\nd: 1\n", "c: {t: 0.5}\nd: 1\n"),
        ("d: 1", "d: 1\nc: {t: 0.5}"),
        ("b: &b {t: 1}\nc: {<<: *b}\n", "b: &b {t: 1}\nc: {<<: *b, t: 0.5}\n"),
    ],
)
def test_setting_a_number_changes_nothing_else(before, after):
    assert set_number(before, "s.yaml", ("c", "t"), 0.5) == after


def test_a_number_that_other_keys_share_is_left_to_the_user():
    with pytest.raises(UserError, match="by hand"):
        set_number("b: &b {t: 1}\nc: *b\n", "s.yaml", ("c", "t"), 0.5)
