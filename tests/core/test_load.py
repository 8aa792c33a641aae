"""`traingate.load`, on a real build and on the archive of the first release."""

import os
from pathlib import Path

import pytest

from traingate import load
from traingate.errors import UserError


@pytest.fixture(scope="module")
def folder(module_traingate):
    module_traingate.write(
        "s.yaml",
        """
        matrix: {model: [NA, "=b"], rank: [7]}
        run: {command: [printf, 'step=1 loss=0.1\\nstep=2 loss={{ 0.3 if model == "NA" else 9 }}\\n']}
        metrics: [{format: key_value, rename: {loss: "-loss"}}]
        checks: [{name: low, kind: bounds, metric: "-loss", below: 1}]
        """,
    )
    assert module_traingate("run", "s.yaml", "--build", "007").returncode == 1
    return module_traingate.folder


def test_a_build(folder):
    build = load(folder / "results/latest")
    assert build.cases[["build", "status", "model", "matrix.rank"]].values.tolist() == [
        ["007", "ok", "NA", 7],
        ["007", "ok", "=b", 7],
    ]
    assert build.checks[["name", "verdict", "model"]].values.tolist() == [
        ["low", "pass", "NA"],
        ["low", "fail", "=b"],
    ]
    losses = build.metrics.query("metric == '-loss'").pivot(index="step", columns="model", values="value")
    assert losses.to_dict() == {"NA": {1: 0.1, 2: 0.3}, "=b": {1: 0.1, 2: 9.0}}


def test_an_archive_has_the_same_columns_and_the_last_values(folder):
    build, archive = load(folder / "results/latest"), load(folder / "archive")
    for name in ("cases", "checks", "metrics"):
        assert list(getattr(archive, name).columns) == list(getattr(build, name).columns)
    assert archive.metrics.query("metric == '-loss'")["value"].tolist() == [0.3, 9.0]


def test_the_first_releases_archive_oldest_first():
    checks = load(Path(__file__).parents[1] / "history/archive_format_1").checks
    assert checks["started"].is_monotonic_increasing
    assert checks["build"].unique().tolist()[-3:] == ["good", "crashed", "bad"]
    assert "fail" in checks.query("build == 'bad'")["verdict"].tolist()


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="neither a build"):
        load(tmp_path)


def test_each_ranks_host_and_the_errors_by_tensor(folder):
    latest = folder / "results/latest"
    ranks = load(latest).ranks
    assert ranks[["stage", "rank", "host", "model"]].values.tolist() == [
        ["main", 0, os.uname().nodename, model] for model in ("NA", "=b")
    ]
    assert load(latest).errors.empty
    (latest / "errors.csv").write_text(
        f"suite,case,check,tensor,update,error,tolerance\ns,{ranks.case[1]},low,0,3,0.5,\n"
    )
    assert load(latest).errors[["tensor", "update", "error", "model"]].values.tolist() == [
        ["0", 3, 0.5, "=b"]
    ]
