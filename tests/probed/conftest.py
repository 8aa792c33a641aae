import json
import os
import subprocess
from pathlib import Path

import pytest

from traingate.audit.conductor import allowed_in, conduct
from traingate.checks.check import planned_check
from traingate.checks.evidence import Context, Evidence
from traingate.checks.judging import judge
from traingate.checks.soundness import Needs
from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan
from traingate.records.starts import as_started, stage_like

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def start_stage(trainer_python):
    command, variables = (
        [trainer_python, HERE / "forking.py"],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    with subprocess.Popen(
        command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def start(stage):
            os.makedirs(stage["cwd"], exist_ok=True)
            request = stage | {
                "command": stage["command"][1:],
                "log": f"{stage['cwd']}/{stage['name']}",
                "seconds": 120,
            }
            print(json.dumps(request), file=server.stdin, flush=True)
            failed = any(json.loads(server.stdout.readline()))
            assert not failed or stage.get("may_fail"), Path(f"{request['log']}.rank0.log").read_text()
            return {"status": "crashed" if failed else "ok"}

        yield start


def trained(start_stage, plan, job):
    """The job, with the stages that ran."""
    if "conductor" not in job:
        for stage in job["stages"]:
            start_stage(stage)
        return job
    starts = []

    def make(start):
        starts.append({key: value for key, value in start.items() if value is not None})
        return start_stage(stage_like(job, starts[-1]))

    conduct(job, allowed_in(plan, job), make, print)
    return as_started(job, {"stages": starts})


@pytest.fixture
def judged(start_stage, tmp_path, monkeypatch):
    """Plans a suite, trains it under the real probe, and gives its outcomes. It spares only the launching."""
    monkeypatch.chdir(tmp_path)

    def run(suite, name="s.yaml", baseline=None):
        Path("s.yaml").write_text(json.dumps(suite))
        outcomes = []
        plan = make_plan(load_settings({"suites": [name]}))
        for planned in plan["suites"]:
            context, cases = Context(tmp_path, {}, None, lambda *_: baseline), {}
            for case in (case for case in planned["cases"] if not case["skip"]):
                job = trained(start_stage, plan, case["job"])
                nothing = {"stages": {}, "problems": []}
                cases[case["id"]] = Evidence(case["params"], job, {}, [], nothing, Needs({}, []), context)
            for check in (check for check in planned["checks"] if not check["skip"]):
                own = planned_check(check["kind"], check["name"], check["options"])
                outcomes += judge(own, [cases[case_id] for case_id in check["cases"]])
        return outcomes

    return run
