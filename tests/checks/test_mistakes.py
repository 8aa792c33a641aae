"""Suites under which a check would pass, or be skipped, whatever the trainer does."""

import subprocess

import pytest

from building import planned, trained
from checking import case, check, series
from traingate.workflow.publish import prune

PARITY = """
    matrix: {ranks: [1, 64]}
    run: {command: [echo, step=1, loss=0.5]}
    checks: [{kind: bounds, metric: loss, below: 1, where: {ranks: 1}}, %s]
"""


def undeclared(folder, text):
    return [c["name"] for c in planned(folder, text)["suites"][0]["checks"] if c.get("undeclared")]


def test_only_a_declared_skip_may_pass(run, tmp_path):
    text = PARITY % "{kind: parity, metric: loss, reference: {ranks: 1}}"
    assert run(text)["verdict"] == "error"
    declared = '    skip: [{where: "{{ ranks > max_ranks }}", reason: too large}]'
    assert run(text + declared)["verdict"] == "pass"
    assert undeclared(tmp_path, PARITY % "") == ["evidence"]


@pytest.mark.parametrize(
    ("where", "names"), [("ranks > 99", ["c"]), ("tier == 'weekley'", ["c"]), ("tier == 'weekly'", [])]
)
def test_a_where_must_match_somewhere(tmp_path, where, names):
    text = PARITY % f'{{name: c, kind: bounds, metric: loss, min: 0, where: "{{{{ {where} }}}}"}}'
    assert undeclared(tmp_path, text.replace("64", "2")) == names


@pytest.mark.parametrize(
    ("kind", "options", "verdict"),
    [
        ("expected", {"value": 0.97, "better": "higher", "rel_tol": 5}, "error"),
        ("expected", {"value": 0.97, "rel_tol": 1}, "error"),
        ("expected", {"value": 0.97, "better": "higher", "abs_tol": 2}, "error"),
        ("expected", {"value": 0.97, "better": "higher", "abs_tol": 0.5}, "fail"),
        ("expected", {"value": 0.97, "better": "lower", "rel_tol": 2}, "pass"),
        ("history", {"past": [0.97] * 8, "better": "higher", "rel_tol": 5}, "error"),
        ("history", {"past": [0.97] * 8, "better": "higher", "abs_tol": 1}, "error"),
    ],
)
def test_a_tolerance_that_lets_zero_pass(kind, options, verdict):
    assert check(kind, case(series([0.0])), **options).verdict == verdict


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        ("gpus,x\n1,8", "error"),
        ("x,hardware\n8,A100", "error"),
        ("rate,x\n0.1,8", "error"),
        ("procs,gpus,x\n8,,8\n2,1,9", "pass"),
        ("#gpus,x,Notes,loss\n1,8,slow disk,0.25", "pass"),
    ],
)
def test_a_column_that_is_no_key(tmp_path, table, verdict):
    (tmp_path / "t.csv").write_text(table)
    own = case(series([8]), params={"procs": 8})
    assert check("expected", own, suite_dir=tmp_path, table="t.csv").verdict == verdict


@pytest.mark.parametrize("name", ["model.pt", "model.pt/shard.0"])
def test_an_empty_checkpoint(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    own = case(folder=tmp_path)
    verdicts = [check("files", own, glob="*.pt", may_be_empty=allowed).verdict for allowed in (False, True)]
    assert verdicts == ["fail", "pass"]


def test_lacks_reads_every_stage_unless_one_is_named(run):
    suite = run("""
        run:
          stages: {train: {command: [echo, slow]}, quiet: {command: ["true"]}, test: {command: [echo, ok]}}
        checks:
          - {kind: output, lacks: slow}
          - {kind: output, lacks: slow, stage: test}
          - {kind: output, lacks: x}
    """)
    assert [check["verdict"] for check in suite["checks"]] == ["fail", "pass", "pass"]


@pytest.mark.parametrize(
    ("inputs", "edited", "again"),
    [
        ("null", "lib/words.txt", True),
        ("null", "t.csv", False),
        ("[lib/*]", "lib/words.txt", True),
        ("[lib/*]", "README.md", False),
    ],
)
def test_data_is_prepared_again_after_a_tracked_file_changed(tmp_path, inputs, edited, again):
    text = f"""
        prepare: {{data: {{command: ["true"], inputs: {inputs}}}}}
        run: {{command: [ls, "{{{{ prepared.data }}}}"]}}
        checks: [{{kind: expected, metric: x, table: t.csv}}]
    """
    (tmp_path / "lib").mkdir()
    for name in ("lib/words.txt", "t.csv", "README.md", "s.yaml"):
        (tmp_path / name).write_text("1")
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    old = tmp_path / planned(tmp_path, text)["preparations"][0]["folder"]
    old.mkdir(parents=True)
    old.with_name(f"{old.name}.ready").touch()
    (tmp_path / edited).write_text("22")
    plan = planned(tmp_path, text + "    # an edit of the suite")
    prune(plan)
    assert (plan["preparations"][0]["folder"] != str(old), not old.exists()) == (again, again)


def test_a_changed_data_folder_is_prepared_and_trained_again(tmp_path):
    (tmp_path / "raw").mkdir()
    text = """
        prepare: {data: {command: [ls, "{{ suite_dir }}/raw"]}}
        run: {command: [ls, "{{ prepared.data }}"]}
    """
    training = 'run: {command: [ls, "{{ suite_dir }}", "{{ suite_dir }}/raw"]}'
    first = planned(tmp_path, text)["preparations"]
    trained(planned(tmp_path, training, build="b"))
    assert planned(tmp_path, training, build="b")["jobs"] == []
    (tmp_path / "raw/more.txt").write_text("1")
    assert "raw has changed" in planned(tmp_path, training, build="b")["notes"][1]
    assert planned(tmp_path, text)["preparations"] != first
