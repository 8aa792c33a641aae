import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

import traingate
from traingate.checks.check import planned_check
from traingate.checks.evidence import Context, Evidence
from traingate.checks.judging import judge
from traingate.checks.soundness import Needs
from traingate.config.load_settings import load_settings
from traingate.plan.build import make_plan

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def trainer_python():
    return os.environ.get("TRAINER_PYTHON") or pytest.skip("set TRAINER_PYTHON to a Python with PyTorch")


@pytest.fixture(scope="session")
def start_stage(trainer_python):
    variables = {"PYTHONPATH": str(Path(traingate.__file__).parents[1]), "GLOO_SOCKET_IFNAME": "lo"}
    variables |= {"OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [trainer_python, HERE / "forking.py"], env=os.environ | variables, **pipes
    ) as server:

        def start(stage):
            with socket.create_server(("127.0.0.1", 0)) as free:
                world = {"WORLD_SIZE": str(stage["ranks"]), "MASTER_PORT": str(free.getsockname()[1])}
            world["TRAINGATE_PROBE"] = stage["env"]["TRAINGATE_PROBE"]
            ranks = [world | {"RANK": str(rank)} for rank in range(stage["ranks"])]
            os.makedirs(stage["cwd"], exist_ok=True)
            print(json.dumps([stage["command"], stage["cwd"], ranks]), file=server.stdin, flush=True)
            assert not any(json.loads(server.stdout.readline())), "the trainer crashed"

        yield start


@pytest.fixture
def judged(start_stage, tmp_path, monkeypatch):
    """Plans a suite, trains it under the real probe, and gives its outcomes. It spares only the launching."""
    monkeypatch.chdir(tmp_path)

    def run(suite, name="s.yaml", baseline=None):
        Path("s.yaml").write_text(json.dumps(suite))
        outcomes = []
        for planned in make_plan(load_settings({"suites": [name]}))["suites"]:
            context, cases = Context(tmp_path, {}, None, lambda *_: baseline), {}
            for case in (case for case in planned["cases"] if not case["skip"]):
                for stage in case["job"]["stages"]:
                    start_stage(stage)
                nothing = {"stages": {}, "problems": []}
                cases[case["id"]] = Evidence(
                    case["params"], case["job"], {}, [], nothing, Needs({}, []), context
                )
            for check in (check for check in planned["checks"] if not check["skip"]):
                own = planned_check(check["kind"], check["name"], check["options"])
                outcomes += judge(own, [cases[case_id] for case_id in check["cases"]])
        return outcomes

    return run
