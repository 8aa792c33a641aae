"""Twelve builds: a slowdown begins in the 9th, a parity bug in the 11th, and a crash in the 12th.

To look at them: python tests/report/twelve_builds.py FOLDER, with tests/ on PYTHONPATH.
"""

import hashlib
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from history.builds import past_values
from report.summaries import case, check, curve, matrix, suite, summary
from traingate.archive.history import add_history
from traingate.archive.store import store
from traingate.checks.history import judge_history
from traingate.records.files import write_text
from traingate.workflow.publish import publish

OUT_OF_MEMORY = """step=3 loss=1.9021 grad_norm=1.367
Traceback (most recent call last):
  File "train.py", line 88, in step
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
"""
TIMED = {"checks": [{"kind": "history", "metric": "step_seconds", "reduce": "median", "rel_tol": 0.05}]}


def ran(name, params, status="ok", **fields):
    one = case(params, status, **{"log_tail": "step=59 loss=0.121\nstep=60 loss=0.117\n"} | fields)
    one["rerun"] = f"traingate run suites/{name}.yaml --only {one['id']}"
    return one


def data_parallel(number):
    cases, checks = [], []
    for params in matrix(input=["partitioned", "distributed"], batch=[64, 100], procs=[1, 2, 3, 4]):
        cases.append(one := ran("data_parallel", params))
        if params["procs"] > 1:
            ids = [one["id"], cases[-params["procs"]]["id"]]
            fields = {"name": "parity_loss", "cases": ids, "used": 0.02, "message": "loss agrees at 60 steps"}
            is_wrong = number >= 11 and params["procs"] > 2 and params["input"] == "distributed"
            if is_wrong:
                message = "loss first differs at step 23: 0.456 against the reference's 0.438, allowed 0.013"
                fields |= {
                    "used": 4.0 * params["procs"],
                    "curve": curve(),
                    "first_step": 23,
                    "message": message,
                }
                fields["rerun"] = f"{one['rerun']} --only {ids[1]}"
            checks.append(check(one, "fail" if is_wrong else "pass", **fields))
    return suite(cases, checks, name="data_parallel", description="Ranks follow one process's loss")


def performance(number, archive, started, noise):
    made = suite([ran("performance", params) for params in matrix(model=["small", "large"])])
    past = past_values(archive, started, "performance", tier="weekly", axes=made["axes"], settings=TIMED)
    checks = []
    for one, usual in zip(made["cases"], (0.2, 0.8), strict=True):
        value = usual * noise.gauss(1, 0.02) * (1.3 if number >= 9 and usual > 0.5 else 1)
        one["values"] = {"step_seconds": value * noise.gauss(1, 0.05), "loss": noise.gauss(0.25, 0.01)}
        earlier = past("history_step_seconds", "step_seconds", one["params"])
        found = judge_history(earlier, [value], better="lower", rel_tol=0.05, abs_tol=0, min_builds=5)
        fields = {"name": "history_step_seconds", "kind": "history", "metric": "step_seconds", "value": value}
        fields |= {"against": "history", "message": f"step_seconds: {found.message}", "rerun": one["rerun"]}
        checks.append(check(one, found.verdict, **fields, **({"shift": found.shift} if found.shift else {})))
    return suite(made["cases"], checks, name="performance", description="No step gets slower", settings=TIMED)


def models(number):
    cases = [ran("models", params) for params in matrix(model=["lenet", "alexnet", "resnet50"])]
    if number >= 12:
        fields = {"log_tail": OUT_OF_MEMORY, "reason": "rank 0 exited with status 1", "values": {}}
        cases[2] = ran("models", cases[2]["params"], "crashed", **fields)
    checks = [check(one, "pass" if one["status"] == "ok" else "error") for one in cases]
    return suite(cases, checks, name="models", description="Each model learns")


def make(folder):
    noise, archive, builds = random.Random(0), folder / "archive", {}
    for number in range(1, 13):
        started = (datetime.now(UTC) - timedelta(weeks=12 - number, hours=1)).isoformat()
        suites = data_parallel(number), performance(number, archive, started, noise), models(number)
        name, commit = f"b{number}", hashlib.sha1(bytes(number)).hexdigest()
        place = {"folder": f"/scratch/gate/results/{name}", "neighbours": list(builds)}
        build = summary(*suites, build=name, tier="weekly", started=started, judged=started, commit=commit)
        builds[name] = build = build | {"place": place}
        add_history(build, archive)
        store(archive, build)
        publish(build, folder / "results" / name)
    write_text(folder / "results/b12" / build["suites"][2]["cases"][2]["logs"][0], OUT_OF_MEMORY)
    return builds


if __name__ == "__main__":
    make(Path(sys.argv[1]))
