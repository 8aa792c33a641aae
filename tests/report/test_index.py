import json
import re

import pytest

from report.summaries import one_check, summary
from traingate.records.files import write_json, write_text
from traingate.records.results_folder import open_build
from traingate.report import index
from traingate.report.findings import count_states
from traingate.report.page import render_report


def save(folder, build, day=1):
    head = {"counts": count_states(build["suites"]), "partial": False} if day % 2 else {}  # or as in 1.0
    build = head | build | {"started": f"2020-03-0{day}T03:00:00+00:00"}
    open_build(folder)
    write_json(folder / "summary.json", build)
    write_text(folder / "report.html", render_report(build))


def rows(results):
    index.write_index(results)
    return re.findall(
        r'</i>([^<]*)</span>\s*<td><a [^>]*href="([^"#]*)', (results / "index.html").read_text()
    )


def test_builds_are_listed_newest_first(tmp_path):
    save(tmp_path / "z", one_check("pass"), 1)
    save(tmp_path / "<b> #2", one_check("fail"), 2)
    save(tmp_path / "known", one_check("skip", known="bad driver"), 3)
    save(tmp_path / "running", summary(complete=False), 4)
    (tmp_path / "latest").symlink_to("running")
    (tmp_path / "not a build").mkdir()
    assert rows(tmp_path) == [
        ("Incomplete", "running/report.html"),
        ("Passed, with known failures", "known/report.html"),
        ("Failed", "%3Cb%3E%20%232/report.html"),
        ("Passed", "z/report.html"),
    ]
    assert "1 failed" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-40],
        lambda text: text[:-2],
        lambda text: "",
        lambda text: "[]\n",
        lambda text: '{"format": 1}\n',
        lambda text: text.replace('"format": 1', '"format": 99'),
    ],
)
def test_a_damaged_build_is_not_shown_as_passed(tmp_path, damage):
    save(tmp_path / "old", one_check("pass"))
    save(tmp_path / "b", one_check("pass"))
    path = tmp_path / "b" / "summary.json"
    path.write_text(damage(path.read_text()))
    assert rows(tmp_path) == [("Unreadable", "b/report.html"), ("Passed", "old/report.html")]


def test_only_the_head_of_a_summary_is_read(tmp_path, monkeypatch):
    save(tmp_path / "b", one_check("fail"))
    monkeypatch.delattr(index, "read_json")
    assert rows(tmp_path) == [("Failed", "b/report.html")]


def test_the_last_good_build_is_named_and_is_no_rerun_of_a_few_cases(tmp_path):
    save(tmp_path / "older", one_check("pass"), 1)
    save(tmp_path / "good", one_check("pass"), 2)
    save(tmp_path / "rerun", one_check("pass") | {"partial": True}, 3)
    save(tmp_path / "bad", one_check("fail"), 4)
    index.write_index(tmp_path)
    assert re.search(r'last good build:\s*<a href="good/', (tmp_path / "index.html").read_text())


def test_a_reformatted_summary_still_reads(tmp_path):
    save(tmp_path / "b", one_check("fail"))
    path = tmp_path / "b" / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    assert rows(tmp_path) == [("Failed", "b/report.html")]
