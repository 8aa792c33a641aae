"""What a case ran with, what differs since the last good build, and limits on two builds."""

import sys
import venv

import pytest

from building import judged, planned, trained
from history.builds import build, suite
from traingate.archive.store import store
from traingate.commands import main
from traingate.report.accounts import account_of
from traingate.report.incidents import find_incidents
from traingate.workflow.summarize import archive


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def packages(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (folder,) = tmp_path.glob("env/lib/*/site-packages")
    for name in ("my_lib-1.4.dist-info", "nvidia_nccl_cu12-2.27.3.dist-info", "torch"):
        (folder / name).mkdir()
    (folder / "torch/version.py").write_text("cuda: Optional[str] = '12.8'\nhip: Optional[str] = None\n")
    return folder


def test_the_trainers_own_python_is_found_behind_scripts(tmp_path, packages, monkeypatch):
    script(tmp_path / "launcher", f"#!{tmp_path}/env/bin/python\n")
    script(tmp_path / "run.sh", "# not python3\n. env/bin/activate\npython -V\n")
    script(tmp_path / "nvidia-smi", "#!/bin/sh\necho 'NVIDIA H100, 570.1'; echo 'NVIDIA H100, 570.1'\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    text = """
        matrix: {how: [env/bin/python -V, ./launcher, bash run.sh, "true"]}
        run: {cwd: ., pack: 4, command: [sh, -c, "{{ how }}"]}
    """
    result = judged(trained(planned(tmp_path, text)))
    *pythons, other = (result["software"][case["software"]] for case in result["cases"])
    assert (other["GPU"], other["driver"], "Python" in other) == ("NVIDIA H100", "570.1", False)
    wanted = {"Python": sys.version.split()[0], "package my-lib": "1.4", "CUDA": "12.8", "NCCL": "2.27.3"}
    assert [{name: found.get(name) for name in wanted} for found in pythons] == [wanted] * 3


def test_a_failure_leads_with_the_upgrade_and_a_resumed_build_trains_again(tmp_path, packages):
    text = """
        run: {command: ["{{ suite_dir }}/env/bin/python", -Bc, "import my_lib"]}
        checks: [{kind: bounds, metric: loss, below: 1}]
    """
    (packages / "my_lib.py").write_text("print('loss=0.5')")
    archive(plan := trained(planned(tmp_path, text, build="good")), [judged(plan)])
    (packages / "my_lib.py").write_text("print('loss=2.5')")
    (packages / "my_lib-1.4.dist-info").rename(packages / "my_lib-2.0.dist-info")
    assert "my_lib-1.4 is no longer installed" in planned(tmp_path, text, build="good")["notes"][1]
    summary = archive(plan := trained(planned(tmp_path, text)), [judged(plan)])
    facts = account_of(summary, find_incidents(summary)[0]).facts
    assert facts[0] == ("What changed", "the software: package my-lib 1.4 → 2.0")


@pytest.mark.parametrize(
    ("second", "flag", "status"),
    [
        ({"value": 2.1}, "--max-increase=loss=5%", 0),
        ({"value": 2.11}, "--max-increase=loss=5%", 1),
        ({"value": 9.0}, "--max-decrease=loss=0", 0),
        ({"value": 1.4}, "--max-decrease=c=0.5", 1),
        ({"value": 1.4}, "--max-decrease=loss=5", 1),
        ({"value": None}, "--max-increase=loss=5%", 1),
        ({"value": 2.0, "axes": {"n": [1]}}, "--max-increase=loss=5%", 1),
        ({"value": 2.0, "name": "other"}, "--max-increase=loss=5%", 1),
        ({"value": 2.0}, "--max-increase=los=5%", 2),
        ({"value": 2.0}, "--max-increase=loss=nan", 2),
    ],
)
def test_two_builds_within_a_limit(tmp_path, second, flag, status):
    store(tmp_path, build(0, suite(axes={"n": [1, 2]}, value=2.0)))
    store(tmp_path, build(1, suite(**{"axes": {"n": [1, 2]}} | second)))
    assert main(["compare", "b0", "b1", "--archive-dir", str(tmp_path), flag]) == status
