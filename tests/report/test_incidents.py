"""One cause is one incident, and the new one comes first."""

import random
import re

import pytest

from report.summaries import OLD, case, check, history, matrix, suite, summary
from report.twelve_builds import make
from traingate.report.accounts import account_of
from traingate.report.crashes import last_error
from traingate.report.incidents import find_incidents
from traingate.report.terminal import print_verdict
from traingate.report.text import markdown_summary


def accounts(build):
    return [account_of(build, incident) for incident in find_incidents(build)]


def test_three_faults_each_have_their_date_and_commits_and_all_outputs_agree(tmp_path, capsys):
    build = make(tmp_path)["b12"]
    told = accounts(build)
    assert [("".join(one.date), one.steps[1].command) for one in told] == [
        ("new, last good b11", "traingate bisect b11 b12 --suite models --check run"),
        (
            "still failing since b11, last good b10",
            "traingate bisect b10 b11 --suite data_parallel --check parity_loss",
        ),
        (
            "still failing since b9, last good b8",
            "traingate bisect b8 b9 --suite performance --check history_step_seconds",
        ),
    ]
    assert "CUDA out of memory" in told[0].title
    assert ("Pattern", "all 4 failures have input distributed and procs 3 or 4") in told[1].facts
    print_verdict(build, tmp_path / "report.html")
    for text in (capsys.readouterr().out, markdown_summary(build)):
        said = [words for one in told for words in (one.title, *(step.command for step in one.steps))]
        places = [text.index(words) for words in said]
        assert places == sorted(places)


def test_one_check_that_began_to_fail_twice_is_two_incidents():
    cases = [case({"n": n}) for n in range(3)]
    dates = [OLD, {"news": "new", "since": "b9", "last_good": "b8"}, OLD]
    checks = [check(one, "fail", **date) for one, date in zip(cases, dates, strict=True)]
    found = find_incidents(summary(suite(cases, checks), history=history()))
    assert [[finding.where for finding in one.findings] for one in found] == [["n=1"], ["n=0", "n=2"]]


@pytest.mark.parametrize(
    ("second", "label"),
    [
        (OLD, "In the same cases"),
        ({"phase": "update", "effect_of": "first"}, "Effect"),
        (OLD | {"last_good": "b6"}, None),
        (OLD | {"phase": "data"}, None),
        (OLD | {"against": "history"}, None),
    ],
)
def test_what_fails_with_it_is_listed_under_it(second, label):
    only = case()
    checks = [check(only, "fail", name="first", **OLD), check(only, "fail", name="second", **second)]
    told = accounts(summary(suite([only], checks)))
    assert len(told) == (1 if label else 2)
    assert not label or dict(told[0].facts)[label].startswith(("second (1 check) failed", "update: loss"))


def test_crashes_are_gathered_by_their_error_across_suites():
    def crashed(n, error):
        return case({"n": n}, "crashed", log_tail=error)

    one = suite([crashed(1, "MemoryError: 512 bytes"), crashed(2, "KeyError: 'x'")])
    given_up = case({"n": 2}, "lost", reason="not run: the first cases all died alike")
    other = suite([crashed(1, "MemoryError: 64 bytes"), given_up], [check(given_up, "error")], name="other")
    told = accounts(summary(one, other))
    assert [one.title for one in told] == [
        "io, other: 2 of 4 cases crashed: MemoryError: 512 bytes",
        "io: 1 of 2 cases crashed: KeyError: 'x'",
    ]
    assert [text.partition(":")[0] for _, text in told[0].facts] == ["1 case lost", "1 check not judged"]


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "    raise ValueError(x)\nValueError: bad shape\ntorch.ChildFailedError: \nexit",
            "ValueError: bad shape",
        ),
        ("KeyError: 1\nDuring handling\n[rank3]: RuntimeError: NCCL error", "RuntimeError: NCCL error"),
        ("terminate called\n  what():  std::bad_alloc\nAborted", "std::bad_alloc"),
        ("step 3\nsh: 1: Segmentation fault", "sh: 1: Segmentation fault"),
        ("train.py: error: unrecognized arguments: --x", "train.py: error: unrecognized arguments: --x"),
        ("AssertionError", "AssertionError"),
        ("top1_error: high\nerror: 0.25\nUserWarning: out of memory soon", ""),
        ("MeanSquaredError: 0.25", ""),
        ("ImportError: no apex, falling back\nstep 1\n" + "loss 1\n" * 25, ""),
    ],
)
def test_the_line_that_names_a_crashs_cause(log, error):
    assert last_error(log) == error


def placed(axes, node, is_bad, status="crashed"):
    """`node` and `is_bad` are given each case's place and params."""
    cases, checks = [], []
    for place, params in enumerate(matrix(**axes)):
        nodes, bad = node(place, params), is_bad(place, params)
        cases.append(one := case(params, status if bad else "ok", nodes=nodes))
        checks.append(check(one, "pass" if not bad else "fail" if status == "ok" else "error"))
    return summary(suite(cases, checks))


def blamed(build):
    return [incident.node.nodes for incident in find_incidents(build) if incident.node]


SCATTERED = {0, 3, 5, 6}
GRID = {"model": ["a", "b"], "batch": [1, 2, 4, 8]}


def on(places):
    return lambda place, _: ["bad" if place in places else "good"]


@pytest.mark.parametrize("status", ["crashed", "timeout", "lost", "ok"])
def test_failures_that_follow_a_node_name_it_and_are_rerun_elsewhere(status):
    (told,) = accounts(placed(GRID, on(SCATTERED), lambda place, _: place in SCATTERED, status))
    assert re.match(
        r"Probably the cluster: bad\. All 4 .* 4 cases passed elsewhere", dict(told.facts)["Code or cluster"]
    )
    assert told.steps[0].command == "traingate run --build b9 --rerun-failed --exclude-nodes bad"


def test_a_bad_node_is_found_among_cases_that_span_several():
    build = placed(
        {"seed": range(12)}, lambda n, _: [f"n{n % 4}", f"n{(n + 1) % 4}"], lambda n, _: n % 4 in (1, 2)
    )
    assert blamed(build) == [["n2"]]


@pytest.mark.parametrize(
    "build",
    [
        placed(GRID, on({0, 1, 2, 3}), lambda _, params: params["model"] == "a"),
        placed({"batch": range(8)}, on({4, 5, 6, 7}), lambda _, params: params["batch"] > 3),
        placed({"seed": range(4)}, on({0, 3}), lambda place, _: place in (0, 3)),
        placed(GRID, on(SCATTERED), lambda place, _: place in SCATTERED | {1}),
        placed(GRID, on(range(8)), lambda place, _: place in SCATTERED),
        placed(GRID, lambda n, _: ["good", "bad"][: 1 + (n in SCATTERED)], lambda n, _: n in SCATTERED),
    ],
    ids=["an axis", "a threshold", "too few", "elsewhere too", "one node", "only across nodes"],
)
def test_no_node_is_blamed_on_weak_evidence(build):
    assert blamed(build) == []


def test_chance_seldom_blames_a_node():
    rng = random.Random(0)
    builds = [
        placed({"seed": range(12)}, lambda *_: [f"n{rng.randrange(3)}"], lambda *_: rng.random() < 0.3)
        for _ in range(300)
    ]
    assert sum(bool(blamed(build)) for build in builds) <= 9
