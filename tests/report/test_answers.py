"""What every output must say, and the advice that they share."""

import argparse
import importlib
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from report.summaries import (
    OLD,
    SCOPE,
    audited,
    case,
    check,
    history,
    hostile,
    one_check,
    suite,
    summary,
    trend,
)
from traingate.records.files import read_json
from traingate.report.accounts import account_of
from traingate.report.advice import last_step, likely_cause, what_changed
from traingate.report.incidents import find_incidents
from traingate.report.junit import junit_xml
from traingate.report.notes import notes_of
from traingate.report.page import render_report
from traingate.report.terminal import print_verdict
from traingate.report.text import markdown_summary, short_summary
from traingate.workflow.publish import publish


@pytest.fixture
def terminal(capsys):
    def printed(build):
        print_verdict(build, Path("results/b9/report.html"))
        return capsys.readouterr().out

    return printed


def page_text(build):
    return re.sub(r"<style>.*?</style>|<script>.*?</script>|<[^>]*>", "", render_report(build), flags=re.S)


@pytest.fixture(params=["page", "terminal", "markdown", "short"])
def output(request, terminal):
    write = {"page": page_text, "terminal": terminal, "markdown": markdown_summary, "short": short_summary}
    write["junit"] = junit_xml
    return lambda build: write[request.param](build).lower()


def test_a_failure_comes_with_its_numbers_and_a_command(output):
    text = output(one_check("fail"))
    for words in (
        "failed",
        "bounds_loss",
        "loss is 0.75, above the limit 0.5",
        "traingate run io.yaml --only 2",
    ):
        assert words in text


@pytest.mark.parametrize("verdict", ["error", "pass"])
def test_an_incomplete_build_never_reads_as_passed(output, verdict):
    text = output(summary(complete=False, verdict=verdict, reason=""))
    assert "incomplete" in text
    assert "passed" not in text.replace("has not passed", "")


def test_a_known_failure_never_looks_like_a_pass(output):
    text = output(one_check("skip", known="bad driver"))
    assert "passed, with 1 known failure" in text
    assert "1 passed" not in text and "check passed" not in text


def test_a_known_failure_that_passes_is_pointed_out(output):
    text = output(one_check("pass", known="bad driver", warnings=["remove its entry: bad driver"]))
    assert "now passes" in text
    assert "warning" not in text


def test_a_pass_does_not_hide_what_was_left_open(output):
    retried = case(earlier=["lost: node failure"])
    checks = [check(retried, warnings=["the tolerance is below the log's precision"])]
    text = output(summary(suite([retried], checks, not_covered=["resume"]), not_archived="the disk is full"))
    for words in ("warning", "retried", "not covered", "not archived"):
        assert words in text


@pytest.mark.parametrize("output", ["page", "terminal", "markdown"], indirect=True)
def test_a_hint_is_marked_as_a_guess(output):
    assert re.search(
        r"hint.{1,3}a guess.{1,3}gradients", output(one_check("fail", hint="gradients are summed"))
    )


@pytest.mark.parametrize("end", ["failed: bounds_loss: loss is 0.75", "crashed: rank 1 ended"])
def test_a_pass_after_a_rerun_says_that_an_earlier_attempt_failed(output, end):
    text = output(summary(suite([case(earlier=[end])])))
    assert "passed, after an earlier attempt failed" in text
    assert end.rpartition(": ")[2] in text


@pytest.mark.parametrize("output", ["page", "terminal", "markdown"], indirect=True)
def test_every_gap_and_a_cases_warning_are_told_on_a_pass(output):
    gaps = ["the reference: batch normalisation depends on the split", "epochs: only one ran"]
    text = output(summary(suite([case(warnings=["grad_norm is infinite"])], not_covered=gaps)))
    assert all(words in text for words in (*gaps, "grad_norm is infinite"))


LOCATED = {
    "message": "the gradient of norm.weight is not averaged over the ranks; the other 18 are",
    "first_step": 1,
    "phase": "reduction",
    "tensors": ["norm.weight", "head.bias"],
    "effects": ["the weights drift apart"],
    "advice": "is it left out of the exchange?",
}


@pytest.mark.parametrize("output", ["page", "terminal", "markdown", "junit"], indirect=True)
def test_a_located_fault_gives_its_update_phase_tensors_effects_and_advice(output):
    text = output(one_check("fail", **LOCATED))
    for words in (f"update 1, reduction: {LOCATED['message']}", "head.bias", "drift apart", "the exchange?"):
        assert words in text


@pytest.mark.parametrize("output", ["page", "terminal", "markdown", "short", "junit"], indirect=True)
@pytest.mark.parametrize("verdict", ["pass", "fail", "error"])
def test_every_verdict_states_its_scope(output, verdict):
    text = output(audited(verdict))
    assert all(line in text for line in (*SCOPE["compared"], *SCOPE["left_out"]))
    assert ("not judged" in text) == (verdict == "error")


@pytest.mark.parametrize("output", ["page", "terminal", "markdown", "junit"], indirect=True)
def test_a_fault_gives_its_module_and_ranks_and_an_effect_gives_no_advice(output):
    text = output(audited())
    for words in (
        "decoder.layers.1 (model.py:88)",
        "3 (stage 1, shard 1, node7 cuda:3)",
        "those of one process",
    ):
        assert words in text
    assert "look at adam" not in text


def test_checks_with_one_obstacle_are_one_incident_and_each_an_error_in_junit():
    assert len(find_incidents(audited("error"))) == 1
    errors = ElementTree.fromstring(junit_xml(audited("error"))).findall(".//error")
    assert [SCOPE["left_out"][0] in error.text for error in errors] == [True, True]


def test_the_errors_are_a_table_beside_the_summary_which_keeps_the_scope(tmp_path):
    publish(audited(), tmp_path / "b")
    rows = (tmp_path / "b/errors.csv").read_text().splitlines()
    assert len(rows) == 1 + 19 * 20 and rows[40].endswith(
        "1.self_attention.query_key_value.weight,20,0.2,0.0001"
    )
    first = read_json(tmp_path / "b/summary.json")["suites"][0]["checks"][0]
    assert first["scope"] == SCOPE and "errors" not in first


def test_a_located_fault_is_the_terminals_first_line(terminal):
    first = terminal(one_check("fail", **LOCATED)).strip().splitlines()[0]
    assert first == f"FAIL  update 1, reduction: {LOCATED['message']}"


@pytest.mark.parametrize("output", ["page", "terminal", "markdown", "junit"], indirect=True)
@pytest.mark.parametrize("teller", ["case", "fail", "error"])
def test_a_hang_keeps_the_lines_of_its_stacks(output, teller):
    stacks = "rank 1 waits alone\nrank 1:\n  train.py:7 in save\nranks 0, 2:\n  train.py:9 in step"
    hung = case(status="timeout", reason=stacks if teller == "case" else "silent for 60 s")
    told = check(hung, "error") if teller == "case" else check(hung, teller, message=stacks)
    build = summary(suite([hung], [told]))
    assert re.search(r"rank 1:\n +train.py:7 in save\n *ranks 0, 2:", output(build))
    assert len(find_incidents(build)) == 1
    assert "rank 1 waits alone" in output(build)


def test_notes_tell_recoveries_and_only_sure_shifts():
    ran = case()
    checks = [check(ran, news="fixed", name="mended"), check(ran, news="flaky", name="moody")]
    unsure = trend(metric="memory", changes=[{"index": 14, "before": 1, "after": 2, "suspect": True}])
    build = summary(suite([ran], checks), history=history(trends=[trend(), trend(changed=False), unsure]))
    assert [(note.kind, "".join(note.text)) for note in notes_of(build)] == [
        ("fixed", "io/mended (1 check)"),
        ("flaky", "io/moody (1 check), though it passed this time"),
        ("shifted", "io/run_time up 20% in b14"),
    ]


def old(verdict, *sides, **fields):
    return one_check(verdict, **OLD, **fields) | {"history": history(*sides)}


@pytest.mark.parametrize(
    ("build", "suspect"),
    [
        (one_check("error", "lost") | {"complete": False}, ""),
        (one_check("error", "lost") | {"history": history("code")}, "The cluster"),
        (one_check("fail"), ""),
        (old("fail"), "nothing that is on record"),
        (old("fail", "code"), "the code"),
        (summary(suite([case(status="crashed", **OLD)]), history=history("cluster")), "the cluster"),
        (old("fail", "code", "cluster"), "the code"),
    ],
)
def test_code_or_cluster(build, suspect):
    (incident,) = find_incidents(build)
    assert re.split("[.:]", likely_cause(build, incident) or what_changed(build, incident))[0] == suspect


def commands(build):
    incidents = find_incidents(build)
    steps = [step for incident in incidents for step in account_of(build, incident).steps]
    return [step.command for step in (*steps, last_step(build, incidents)) if step]


STORED = {"against": "stored", "measured": {"": 1.0}}


@pytest.mark.parametrize(
    ("build", "subcommands"),
    [
        (one_check("pass"), []),
        (one_check("skip", known="bad driver"), []),
        (one_check("error", "lost") | {"history": history("code")}, ["run"]),
        (old("fail", "code"), ["run", "bisect", "run"]),
        (old("fail", "cluster"), ["run", "compare", "run"]),
        (one_check("fail", **OLD | {"news": "flaky"}) | {"history": history("code")}, ["run", "run"]),
        (one_check("fail", **STORED), ["run", "accept", "run"]),
        (one_check("error", **STORED), ["run", "accept", "run"]),
        (one_check("error", against="stored"), ["run", "run"]),
        (one_check("fail", **STORED) | {"not_archived": "not this user"}, ["run", "run"]),
    ],
)
def test_next_steps_fit_the_failure(build, subcommands):
    assert [command.split()[1] for command in commands(build)] == subcommands


def test_suggested_commands_parse_and_name_the_builds_own_folders():
    flags = {"flags": {"results": "my builds", "archive_dir": "/a"}}
    offered = [c for side in ("code", "cluster") for c in commands(old("fail", side, **STORED) | flags)[1:]]
    for command in offered:
        _, name, *words = shlex.split(command)
        module = importlib.import_module(f"traingate.commands.{name}_command")
        parser = argparse.ArgumentParser()
        module.add_arguments(parser)
        arguments = getattr(module, "parse", argparse.ArgumentParser.parse_args)(parser, words)
        assert str(arguments.archive_dir) == "/a"
        assert name not in ("run", "bisect") or str(arguments.results) == "my builds"
    assert {command.split()[1] for command in offered} == {"run", "bisect", "compare", "accept"}


def test_the_terminal_keeps_commands_whole_and_ends_with_the_verdict(terminal):
    command = "traingate run " + "--set a=[b] " * 30 + "--only 2"
    lines = terminal(one_check("fail", rerun=command)).splitlines()
    assert f"    {command}" in lines
    assert "    | last words of 2" in terminal(one_check("error", "crashed")).splitlines()
    assert lines[-2].startswith("FAILED: build b9")
    assert lines[-1] == "Report: results/b9/report.html"


def test_logs_cannot_drive_the_terminal(terminal):
    text = terminal(hostile())
    assert "[red]" in text
    assert not set(text) & {"\x1b", "\x00", "\ud800"}


def test_users_text_makes_no_markdown():
    blocks = MarkdownIt("gfm-like", {"linkify": False}).parse(markdown_summary(hostile()))
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not {token.type for token in tokens} & {
        "html_block",
        "html_inline",
        "link_open",
        "image",
        "em_open",
    }
    prose = "".join(token.content for token in tokens if token.type == "text")
    assert "<script>alert(1)</script>" in prose
    assert "@all" not in prose


def test_summaries_stay_short_when_everything_fails(terminal):
    cases = [case({"n": n}) for n in range(600)]
    checks = [
        check(one, "fail", name=f"check{n % 200}", message="x" * 3000, rerun="y" * 50_000)
        for n, one in enumerate(cases)
    ]
    build = summary(suite(cases, checks))
    assert len(short_summary(build).splitlines()) < 12
    assert len(markdown_summary(build)) < 30_000
    assert len(terminal(build).splitlines()) < 120
    assert all("600 failed" in write(build) for write in (short_summary, markdown_summary, terminal))


def test_a_case_that_a_resume_trained_again_was_not_retried(output):
    text = output(summary(suite([case(earlier=["ok"])])))
    assert "resumed" in text
    assert "retried" not in text


def test_accept_is_offered_only_where_it_would_work():
    ran = case({"n": 1})
    whole = suite([ran], [check(ran, "fail", **STORED)])
    half = suite([case({"n": 1}), case({"n": 2}, "lost")], whole["checks"], name="half")
    offered = [command for command in commands(summary(half, whole)) if " accept " in command]
    assert offered == ["traingate accept b9 --suite io --check bounds_loss --reason WHY"]


def test_a_missing_export_line_is_not_called_a_missing_build(output):
    text = output(summary(suite([case()]), not_exported=["io.txt got no line"]))
    assert "not exported" in text
    assert "not archived" not in text
