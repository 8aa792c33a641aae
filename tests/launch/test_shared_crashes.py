"""When the first cases die at once in the same way, the rest are not run, unless they could still succeed."""

import pytest

from launch_support import record_of, train
from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan
from traingate.workflow.steps import finish

MISSING = "ModuleNotFoundError: No module named 'absent'"
PYTHON = '["{{ python }}", -S, "{{ suite_dir }}/train.py", "{{ x }}"]'


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(script, command=PYTHON, env="{}", suites=("s",)):
        (tmp_path / "train.py").write_text(f"import sys\nx = int(sys.argv[1])\n{script}\n")
        for name in suites:
            run = f"{{pack: 9, command: {command}, env: {env}}}"
            (tmp_path / f"{name}.yaml").write_text(f"matrix: {{x: [1, 2, 3, 4]}}\nrun: {run}")
        plan = train(make_plan(load_settings({"suites": [f"{name}.yaml" for name in suites]})))
        records = [record_of(case["job"]) for suite in plan["suites"] for case in suite["cases"]]
        return " ".join(record["status"] for record in records), records[-1]["reason"], plan

    return build


def test_a_missing_import_is_tried_three_times_in_each_suite(build, tmp_path):
    statuses, reason, plan = build("import absent", suites=("s", "t"))
    assert statuses == "crashed crashed crashed lost crashed crashed crashed lost"
    assert reason == f"not run: the first 3 cases of this program all died at once: {MISSING}"
    assert finish(tmp_path / "results" / plan["build"], "")["verdict"] == "error"


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("import absent", '[sh, -c, "$0 -S $1 $2", "{{ python }}", "{{ suite_dir }}/train.py", "{{ x }}"]'),
        ("def (", PYTHON),
    ],
)
def test_other_faults_that_no_argument_can_avoid(build, script, command):
    assert build(script, command)[0] == "crashed crashed crashed lost"


@pytest.mark.parametrize(
    "script",
    [
        "if x < 4:\n  import absent",
        "__import__('absent' if x < 4 else 'os')",
        "def a():\n  import absent\n[a, dict][x // 4]()",
        "1 / (x // 4)",
    ],
)
def test_a_fault_that_depends_on_the_arguments_hides_nothing(build, script):
    assert build(script)[0] == "crashed crashed crashed ok"


def test_another_environment_is_tried(build, tmp_path):
    (tmp_path / "4").mkdir()
    (tmp_path / "4/absent.py").touch()
    assert (
        build("import absent", env='{PYTHONPATH: "{{ suite_dir }}/{{ x // 4 * 4 }}"}')[0]
        == "crashed crashed crashed ok"
    )
