"""The suites and faults that come with the project."""

import importlib
import json
from pathlib import Path

import pytest

from traingate_trainer.trainer import Trainer

ROOT = Path(__file__).parents[2]


def planned(traingate, *arguments):
    return {
        suite["name"]: suite for suite in json.loads(traingate("plan", "--json", *arguments).stdout)["suites"]
    }


def test_the_sizes_of_io_buffers(traingate):
    quick, weekly = (
        [case["ranks"] for case in planned(traingate, "io_buffers", "--tier", tier)["io_buffers"]["cases"]]
        for tier in ("quick", "weekly")
    )
    assert (len(quick), max(quick)) == (12, 6)
    assert (len(weekly), sum(weekly), sum(ranks <= 12 for ranks in weekly)) == (72, 882, 46)


def test_the_benchmark_runs_every_fault_and_each_changes_the_trainer(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/faults")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    faults, benchmark = importlib.import_module("train").FAULTS, importlib.import_module("faults")
    assert faults.keys() == (benchmark.FAULTS | benchmark.VARIANTS).keys()
    for fault in faults.values():  # A renamed method would leave the fault healthy.
        methods = {name for name, value in vars(fault).items() if callable(value)}
        assert methods <= vars(Trainer).keys(), fault


@pytest.mark.ranks(4)
def test_the_demonstration_catches_what_accuracy_misses(traingate):
    assert traingate("run", ROOT / "examples/faults/demo.yaml").returncode == 1
    accuracy, loss, _ = traingate.summary()["suites"][0]["checks"]
    assert (accuracy["verdict"], loss["verdict"], loss["first_step"]) == ("pass", "fail", 23)
    assert loss["hint"].startswith("shuffling")


@pytest.mark.ranks(4)
def test_the_reference_trainer_passes_its_whole_battery(traingate):
    """With its own limits on time: they compare fastest steps, which a crowded machine hardly moves."""
    done = traingate("run", "battery", "--tier", "weekly", "--set", "battery.ranks=[3]")
    assert done.returncode == 0, done.stdout
    suites = traingate.summary()["suites"]
    assert [(suite["verdict"], suite["not_covered"]) for suite in suites] == [("pass", [])] * 3
