"""Cases whose starts a conductor chooses."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from launch_support import (
    alive,
    conducted,
    explained,
    job_command,
    output_of,
    pids_in,
    record_of,
    run,
    sh,
    train,
    wait_for,
)
from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan
from traingate.workflow.extract_suite import extract_suite
from traingate.workflow.progress import Progress
from traingate.workflow.suite_evidence import SuiteEvidence

SHOW = [*sh('echo "$WORLD_SIZE $CUDA_VISIBLE_DEVICES $*"; [ "$2" != crash ]'), "sh", "to/{stage}"]


def test_the_starts_are_those_that_it_asks_for(case):
    job = conducted(
        case,
        SHOW,
        """
        assert start("main")["status"] == "ok"
        answer = start("second", like="reference", words=["crash"], may_fail=True, rotate=1)
        assert (answer["status"], answer["reason"]) == ("crashed", "rank 0 exited with status 1")
        assert "to/second" in open(answer["log"]).read()
        start("third", rotate=2, after="main")
        """,
    )
    record = run(job, env={"CUDA_VISIBLE_DEVICES": "4,5,6"})
    assert record["status"] == "ok", explained(job)
    assert [stage["status"] for stage in record["stages"]] == ["ok", "crashed", "ok"]
    assert [output_of(job, number) for number in range(3)] == [
        ["2 4,5 to/main"] * 2,
        ["1 5 to/second crash"],
        ["2 6,4 to/third"] * 2,
    ]


def test_the_probe_gets_its_folder_and_options(case):
    job = conducted(case, sh('echo "$TRAINGATE_PROBE"'), 'start("main"); start("b", probe={"x": "${A}"})')
    run(job)
    options = json.loads(output_of(job)[0])
    assert (options["x"], options["folder"]) == ("${A}", f"{case}/logs/probe/b")


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        ('start("main", words=["exit 3"]); say("late")', "crashed", "stage main: rank "),
        ('start("main"); start("b", words=["sleep 99"], silence=0.1)', "timeout", "stage b: silent"),
        ('start("main"); start("b", words=["sleep 99"], timeout=0.1, may_fail=True)', "ok", ""),
        (
            'start("main"); ask("b", words=["sleep 99"], may_fail=True); send(stop="enough"); input()',
            "ok",
            "",
        ),
        (
            'start("main"); ask("b", words=["sleep 99"], may_fail=True); 1 / 0',
            "crashed",
            "the conductor exited",
        ),
        ('start("main"); start("main")', "crashed", "needs a new name"),
        ('start("main", may_fail=True)', "crashed", "may not fail"),
        ('start("main"); start("../b")', "crashed", "needs a new name"),
        ('start("main"); start("b", after="c")', "crashed", "an earlier start"),
        ('start("main"); start("b", rotat=1)', "crashed", "rotat is no key"),
        ('start("main"); print("hello")', "crashed", "printed 'hello'"),
        ("pass", "crashed", "before any start"),
    ],
)
def test_how_a_case_ends(case, script, status, reason):
    job = conducted(case, [*sh('eval "$1"'), "sh"], script)
    record = run(job)
    assert record["status"] == status and reason in record["reason"], explained(job)
    assert record.get("said", []) == ["late"] * ("late" in script)
    assert not (case / "work/.replay").exists()


@pytest.mark.parametrize("victim", ["runner", "worker", "conductor"])
def test_words_are_recorded_during_a_start_and_rows_go_after_a_kill(case, victim):
    script = 'ask("main"); say(f"{os.getppid()} {os.getpid()}"); input()'
    job = conducted(
        case, sh("touch .replay/rows; echo $$ >> pids; exec sleep 99"), script, 2, {"in_place": True}
    )
    with subprocess.Popen(job_command(case.with_suffix(".json"), job)) as runner:
        ranks = pids_in(job, 2)
        worker, conductor = map(int, wait_for(lambda: record_of(job).get("said"))[0].split())
        assert (case / "work/.replay").stat().st_mode & 0o777 == 0o700
        os.kill({"runner": runner.pid, "worker": worker, "conductor": conductor}[victim], signal.SIGKILL)
    wait_for(lambda: not (case / "work/.replay").exists() and not alive([*ranks, conductor]))
    assert record_of(job)["status"] != "ok"


def test_rows_are_kept_when_asked_for(case):
    run(conducted(case, sh("touch .replay/rows"), 'start("main")', keep_rows=True))
    assert (case / "work/.replay/rows").exists()


def test_a_planned_audit_is_judged_on_its_first_start(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    probe = {"reference": True, "versus": sh("echo step=1 loss=nan {{ ranks }}; exit 1"), "resume_with": []}
    suite = {"run": {"command": sh("echo step=1 loss=2 world_size=2"), "ranks": 2, "probe": probe}}
    Path("s.yaml").write_text(json.dumps(suite | {"metrics": [{"expect": {"steps": 1, "ranks": 2}}]}))
    plan = make_plan(load_settings({"suites": ["s.yaml"]}))
    job = plan["suites"][0]["cases"][0]["job"]
    assert [(stage["name"], stage["ranks"]) for stage in job["stages"]] == [("main", 2), ("reference", 1)]
    assert json.loads(job["stages"][0]["env"]["TRAINGATE_PROBE"])["resume_with"] == []
    script = 'start("main"); say("halfway"); start("other", like="reference", may_fail=True)'
    job["conductor"] = conducted(tmp_path, [], script)["conductor"]
    progress = Progress(plan)
    extract_suite(train(plan), plan["suites"][0])
    progress.update()
    (evidence,) = SuiteEvidence(plan, plan["suites"][0]).cases.values()
    assert (evidence.status, evidence.flaws, evidence.workers("other")) == ("ok", [], 1)
    assert [list(track.values) for track in evidence.series("loss")] == [[2], [2]]
    assert output_of(job) == ["step=1 loss=nan 1"] and "\nhalfway\n" in capfd.readouterr().out
