"""The rules' steps in order, in this process, with the real runner between them."""

import json
from pathlib import Path

import pytest

from launch_support import train
from traingate.records.build_folder import call_folder
from traingate.workflow.__main__ import main
from traingate.workflow.rerun import rerun_command
from traingate.workflow.steps import finish
from traingate.workflow.suite_evidence import shared_file_problems

SUITE = """
    matrix: {x: %s}
    run: {pack: 9, command: [sh, -c, 'echo step=1 x=$0; echo step=2 x=$0 y=1; [ $0 != 0 ]', "{{ x }}"]}
    checks: [%s]
"""
BOUNDS = "{kind: bounds, metric: x, min: 5}"


def gate(plan, *, extract=True):
    """The exit status of the last step."""
    call = call_folder(plan)

    def step(name, output, *inputs):
        main([name, "--name=s", f"--output={call / output}", *(str(call / path) for path in inputs)])

    if extract:
        step("extract", "metrics.bin", "plan.json")
    step("check", "checks.json", "plan.json")
    step("archive", "summary.json", "plan.json", "checks.json")
    step("report", "report.html", "plan.json", "summary.json")
    try:
        step("gate", "passed", "summary.json")
    except SystemExit:
        return 1
    return 0


def summary(plan):
    return json.loads(Path(plan["folder"], "summary.json").read_text())


def outcomes(plan):
    suite = summary(plan)["suites"][0]
    return " ".join([case["status"] for case in suite["cases"]] + [c["verdict"] for c in suite["checks"]])


@pytest.mark.parametrize(
    ("values", "checks", "expected", "status"),
    [
        ("[5, 6]", BOUNDS, "ok ok pass pass", 0),
        ("[5, 4]", BOUNDS, "ok ok pass fail", 1),
        ("[5, 0]", "", "ok crashed", 1),
        ("[1, 0]", "{kind: parity, metric: x, reference: {x: 0}, abs_tol: 9}", "ok crashed error", 1),
        ("[1, 2]", "{kind: parity, metric: x, reference: {x: 1}, rel_tol: 0.5}", "ok ok fail", 1),
        ("[1]", "{kind: bounds, metric: x, min: 0, where: '{{ false }}'}", "ok error", 1),
        ("[1]", "{kind: history, metric: x, better: lower}", "ok skip", 1),
    ],
)
def test_the_gate_opens_only_for_a_pass(plan, values, checks, expected, status):
    planned = train(plan(SUITE % (values, checks)))
    assert (gate(planned), outcomes(planned)) == (status, expected)


def test_a_crash_leaves_the_rest_of_its_group_compared(plan):
    agree = "{kind: agree, metric: x, across: x, abs_tol: 1}"
    for values, verdict in {"[0, 1, 5]": "fail", "[0, 1, 2]": "error"}.items():
        planned = train(plan(SUITE % (values, agree)))
        assert (gate(planned), outcomes(planned)) == (1, f"crashed ok ok {verdict}")


def test_the_pattern_of_agree_and_bounds_together(plan):
    suite = """
        matrix: {p: [1, 2], m: [a, b]}
        run: {pack: 4, command: [echo, "{{ m }} x={{ 1 if (p, m) == (2, 'b') else 9 }}"]}
        checks: [{kind: agree, metric: x, across: m}, {kind: bounds, metric: x, min: 5}]
    """
    planned = train(plan(suite))
    assert (gate(planned), summary(planned)["suites"][0]["pattern"]) == (1, {"p": [2], "m": ["b"]})


@pytest.mark.parametrize(
    "judged",
    [
        "checks: [{kind: files, glob: out}]",
        "checks: [{kind: files, glob: out, stage: main}]",
        "metrics: [{file: out}]\nchecks: [{kind: bounds, metric: x, min: 0}]",
    ],
)
def test_cases_are_not_judged_on_one_anothers_files(plan, judged):
    run = "matrix: {x: [1, 2]}\nrun: {pack: 2, cwd: ., command: [sh, -c, 'echo x={{ x }} > out']}\n"
    planned = train(plan(run + judged))
    assert (gate(planned), outcomes(planned)) == (1, "ok ok error error")


def test_a_stage_is_not_judged_on_a_later_stages_file(plan):
    suite = """
        run:
          stages:
            first-half: {command: [sh, -c, 'echo 1 | tee kept changed']}
            rest: {command: [touch, changed]}
        checks:
          - {kind: files, stage: first-half, glob: kept}
          - {kind: files, stage: first-half, glob: changed}
          - {kind: files, glob: changed}
    """
    planned = train(plan(suite))
    assert (gate(planned), outcomes(planned)) == (1, "ok pass error pass")


@pytest.mark.parametrize(
    ("checks", "metrics"),
    [
        ("", "{format: key_value, expect: {steps: 3}}"),
        ("{kind: bounds, metric: x, min: 0, where: {x: 1}}", "{name: x, expect: {steps: '{{ x }}'}}"),
        ("{kind: bounds, metric: y, min: 0}", "{rename: {y: z, x: w}, expect: {steps: 3}}, {name: y}"),
        ("{kind: bounds, metric: wall_seconds, min: 0}", "{expect: {ranks: 2}}"),
    ],
)
def test_no_expectation_is_dropped(plan, checks, metrics):
    planned = train(plan(SUITE % ("[1, 3]", checks) + f"    metrics: [{metrics}]"))
    assert (gate(planned), outcomes(planned).split()[-1]) == (1, "error")


def test_tables_are_keyed_by_site_and_tier(plan, tmp_path):
    (tmp_path / "t.csv").write_text(
        "site,tier,ranks,y\n,,,1\nlocal,quick,,1\nlocal,quick,1,2\nlocal,quick,8,1\n"
    )
    planned = train(plan(SUITE % ("[1]", "{kind: expected, metric: y, table: t.csv}")))
    assert (gate(planned), outcomes(planned)) == (1, "ok fail")


def test_a_known_failure_covers_only_its_cases(plan):
    known = "    known_failures: [{check: bounds_x, where: {x: 4, ranks: 1}, reason: r, expires: 2999-01-01}]"
    planned = train(plan(SUITE % ("[3, 4, 5]", BOUNDS) + known))
    assert (gate(planned), outcomes(planned)) == (1, "ok ok ok fail skip pass")


def test_an_expectation_that_no_check_reads_is_enforced(plan):
    metrics = "    metrics: [{name: x, format: key_value, expect: {steps: '{{ x }}'}}]"
    planned = train(plan(SUITE % ("[2, 3]", "") + metrics))
    assert (gate(planned), outcomes(planned)) == (1, "ok ok pass error")


@pytest.mark.parametrize(
    "change",
    [{"fingerprint": "older"}, {"status": "running"}, {"format": 2}, {"started": 1.0}, {"ended": 1.0}, None],
)
def test_a_stale_or_damaged_record_is_lost(plan, change):
    planned = train(plan(SUITE % ("[5]", BOUNDS)))
    assert gate(planned) == 0
    path = Path(planned["suites"][0]["cases"][0]["job"]["folder"], "record.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change if change else {"format": 1}))
    assert (gate(planned, extract=False), outcomes(planned)) == (1, "lost error")


def test_metrics_are_read_again_when_their_source_changes(plan):
    first = train(plan(SUITE % ("[5]", BOUNDS), build="b"))
    assert gate(first) == 0
    second = train(
        plan(SUITE % ("[5]", BOUNDS) + "    metrics: [{format: key_value, scale: 0.5}]", build="b")
    )
    assert (second["jobs"], gate(second), outcomes(second)) == ([], 1, "ok fail")
    with pytest.raises(SystemExit, match="a later call"):
        gate(first)


def test_a_rerun_keeps_the_check_that_the_earlier_attempt_failed(plan):
    suite = f"run: {{command: [sh, -c, '[ -e ../attempts ] && echo x=5 || echo x=4']}}\nchecks: [{BOUNDS}]"
    assert gate(train(plan(suite, build="b"))) == 1
    again = train(plan(suite, build="b", rerun_failed=True))
    assert gate(again) == 0
    (earlier,) = summary(again)["suites"][0]["cases"][0]["earlier"]
    assert earlier.startswith("failed: bounds_x: ") and "4" in earlier


def test_a_stopped_build_does_not_pass(plan):
    planned = train(plan(SUITE % ("[5]", BOUNDS)))
    assert finish(Path(planned["folder"]), "the deadline passed")["verdict"] == "error"
    assert finish(Path(planned["folder"]), "")["verdict"] == "pass"


def test_the_runners_own_measurements_can_be_checked(plan):
    checks = "{kind: bounds, metric: wall_seconds, above: 0}, {kind: bounds, metric: wall_seconds, max: 0}"
    planned = train(plan(SUITE % ("[5]", checks)))
    assert (gate(planned), outcomes(planned)) == (1, "ok pass fail")


def test_a_checks_findings_reach_the_summary(plan):
    planned = train(plan(SUITE % ("[3]", "{kind: expected, metric: x, value: 1, abs_tol: 1}")))
    assert gate(planned) == 1
    found = summary(planned)["suites"][0]["checks"][0]
    assert [found[key] for key in ("metric", "first_step", "value", "used", "measured")] == [
        "x",
        2,
        3,
        2,
        {"": 3},
    ]
    assert found["rerun"] == f"traingate run s.yaml --only {found['cases'][0]}"


def test_a_rerun_reads_the_same_archive(plan):
    planned = plan(SUITE % ("[3]", BOUNDS), archive_dir="past")
    assert rerun_command(planned, planned["suites"][0], ["3"]).endswith("--archive-dir past --only 3")


def test_a_known_failure_does_not_cover_a_group_with_a_crash(plan):
    known = "    known_failures: [{check: agree_x, reason: r, expires: 2999-01-01}]"
    planned = train(plan(SUITE % ("[0, 1, 5]", "{kind: agree, metric: x, across: x}") + known))
    assert (gate(planned), outcomes(planned)) == (1, "crashed ok ok fail")


def test_an_expectation_holds_for_its_own_stage_and_for_metrics_with_steps(plan):
    suite = """
        run:
          stages:
            a: {command: [printf, 'y=1\\ny=1\\nstep=1 x=1\\n']}
            b: {command: [printf, 'step=1 x=1\\nstep=2 x=1\\n']}
        metrics: [{format: key_value, stage: a, expect: {steps: 2}}, {format: key_value, stage: b}]
    """
    planned = train(plan(suite))
    assert (gate(planned), outcomes(planned)) == (1, "ok error")


def test_only_files_that_cases_share_are_an_error(plan):
    suite = """
        matrix: {x: [1, 2]}
        run: {pack: 2, %s command: ["true", "{{ x }}"]}
        checks: [{kind: files, glob: none, count: 0, where: "{{ %s }}"}, {kind: identical, file: w}]
    """
    own, shared = (plan(suite % keys)["suites"][0] for keys in [("", "true"), ("cwd: .,", "false")])
    assert (len(shared_file_problems(own, [own])), len(shared_file_problems(shared, [shared]))) == (0, 2)
    alone = plan("run: {cwd: ., command: ['true']}\nchecks: [{kind: files, glob: w}]")["suites"][0]
    assert not shared_file_problems(alone, [alone])
    assert shared_file_problems(alone, [alone, alone | {"name": "other"}])


def test_a_skipped_case_stays_skipped_and_a_moved_build_is_read_where_it_lies(plan, tmp_path):
    planned = train(plan(SUITE % ("[4, 5]", BOUNDS), only=["x=4"], build="b"))
    assert (gate(planned), outcomes(planned)) == (1, "ok skipped fail skip")
    assert Path(planned["folder"], "suites/s").exists()
    moved = Path(planned["folder"]).rename(tmp_path / "results/c")
    assert finish(moved, "")["verdict"] == "fail"


def test_a_history_check_reads_its_own_past(plan):
    suite = "run: {command: [echo, x=%s]}\nchecks: [{kind: history, metric: x, better: lower, min_builds: 3}]"
    statuses = [gate(train(plan(suite % value))) for value in (1, 1, 1, 1, 9)]
    assert statuses[-2:] == [0, 1]
