"""archive_format_1 was written by release 1.0.0. Every later release must read it. Never write it again."""

import shutil
from pathlib import Path

import pytest

from history.builds import past_values
from traingate.archive.durations import case_seconds
from traingate.archive.history import add_history
from traingate.archive.reading import find_build
from traingate.commands import main

LATER = "2099-01-01T00:00:00+00:00"


@pytest.fixture
def archive(tmp_path):
    return shutil.copytree(Path(__file__).with_name("archive_format_1"), tmp_path / "archive")


def test_news_and_trends(archive):
    again = find_build(archive, "bad") | {"build": "again", "started": LATER}
    add_history(again, archive)
    history, parity = again["history"], again["suites"][0]["checks"][0]
    assert history["problems"] == []
    assert history["builds"] == [
        ("1", "skip"),
        ("2", "skip"),
        ("good", "pass"),
        ("crashed", "error"),
        ("bad", "fail"),
    ]
    assert parity["last_good"] == "good"
    assert (parity["name"], parity["news"], parity["since"]) == ("parity_loss", "still failing", "bad")
    assert [10, 10, 10, None, 20, 20] in [trend["values"] for trend in history["trends"]]


def test_imported_and_accepted_values(archive):
    suite = find_build(archive, "good")["suites"][0]
    keys = {"axes": suite["axes"], "settings": suite["settings"]}
    before = past_values(archive, find_build(archive, "bad")["started"], "demo", **keys)
    assert before("history_time", "time", {"mode": "fast"}) == [10] * 3
    after = past_values(archive, LATER, "demo", **keys)
    assert after("history_time", "time", {"mode": "fast"}) == [20] * 4
    assert case_seconds(archive, "local").keys() == {("demo", case["id"]) for case in suite["cases"]}


def test_compare(archive, capsys):
    assert main(["compare", "good", "bad", "--archive-dir", str(archive)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["parity_loss", "[mode=fast]", "pass", "fail"] in rows
    assert ["time", "[mode=fast]", "10", "20", "+100.000%"] in rows
    assert ["demo:", "vars.loss", "1", "2", "suite"] in rows


def test_compare_with_a_crashed_or_imported_build(archive, capsys):
    for other in ("crashed", "1"):
        assert main(["compare", "good", other, "--archive-dir", str(archive)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["time", "[mode=fast]", "10", "-"] in rows
    assert ["parity_loss", "[mode=fast]", "pass", "-"] in rows
