import json
import sys
from pathlib import Path

import pytest

from traingate.config.load_settings import load_settings
from traingate.config.suite import Suite
from traingate.config.validate import validate
from traingate.config.yaml_file import parse_yaml
from traingate.errors import UserError
from traingate.generate.battery import expand_battery
from traingate.plan.build import make_plan

HERE = Path(__file__).parent
FLAGS = {"batch": "--batch", "accumulation": "-k", "stop": "--stop", "save": "--save", "resume": "--load"}


def expand(keys=None, **battery):
    data = {
        "run": {"command": ["train"]},
        "battery": {"flags": FLAGS, "batch": 64, **battery},
        **(keys or {}),
    }
    suites = expand_battery("b", parse_yaml(json.dumps(data, indent=1), "b.yaml"))
    return {name: validate(Suite, document) for name, document in suites}


def gaps(suites):
    return {line.partition(":")[0] for line in suites["b_parity"].not_covered}


def test_what_a_trainer_lacks_is_not_covered_and_not_checked():
    suites = expand(flags={"batch": "--batch"})
    assert list(suites) == ["b_parity", "b_repeat"]
    assert [check.name for suite in suites.values() for check in suite.checks] == ["loss", "repeat_loss"]
    assert gaps(suites) == {
        *("accumulation", "gradient norms", "an uneven last batch", "an epoch boundary", "identical weights"),
        *("resume", "evaluation counts", "evaluation values", "step time", "memory growth"),
    }


@pytest.mark.parametrize(
    ("battery", "gap"),
    [
        ({"batch": 48, "train_rows": 966}, "uneven shards"),
        ({"train_rows": 640}, "an uneven last batch"),
        ({"drop_last": True}, "an uneven last batch"),
        ({"steps": 12}, "an epoch boundary"),
        ({"steps": 12}, "a mid-epoch resume into the next epoch"),
        ({"train_rows": 64}, "a mid-epoch resume into the next epoch"),
        ({"test_rows": 600}, "uneven evaluation shards"),
        ({"local_loss": True}, "the loss on uneven shards"),
    ],
)
def test_sizes_that_hide_something_are_reported(battery, gap):
    sizes = {"train_rows": 1003, "test_rows": 501}
    assert gap in gaps(expand(**sizes | battery)) - gaps(expand(**sizes))


@pytest.mark.parametrize("rows", [130, 200, 1003, 1024, 5000, 60000])
def test_the_resume_starts_in_a_later_epoch_and_runs_into_the_next(rows):
    suite = expand(train_rows=rows)["b_resume"]
    epoch, stop = suite.derive["epoch_steps"], suite.derive["resume_step"]
    before, after = (suite.run.stages[stage].command for stage in ("before", "after"))
    last = int(after[after.index("--stop") + 1])
    assert before[before.index("--stop") + 1] == str(stop)
    assert stop > epoch and stop % epoch and (last - 1) // epoch > stop // epoch and last - stop >= 12


def test_a_local_loss_is_compared_only_on_even_shards():
    assert expand(local_loss=True, train_rows=1002)["b_parity"].checks[0].where == {"num_ranks": [1, 2]}


def test_stages_that_share_a_metrics_file_cannot_show_a_resume():
    suites = expand({"metrics": [{"format": "csv", "file": "log.csv"}]})
    assert "b_resume" not in suites and "resume" in gaps(suites)


def test_other_keys_pass_through():
    known = {"check": "resume_loss", "reason": "r", "expires": "2099-01-01"}
    own = {"name": "own", "kind": "bounds", "metric": "loss", "max": 1}
    suites = expand({"matrix": {"optimizer": ["a", "b"]}, "checks": [own], "known_failures": [known]})
    assert all(suite.matrix["optimizer"] == ["a", "b"] for suite in suites.values())
    assert [name for name, suite in suites.items() if suite.checks[0].name == "own"] == ["b_parity"]
    assert [name for name, suite in suites.items() if suite.known_failures] == ["b_resume"]


@pytest.mark.parametrize(
    ("keys", "battery", "message"),
    [
        ({}, {"flags": {"bacth": "-b"}}, r"b.yaml:\d+: battery.flags.bacth: .*did you mean 'batch'"),
        ({}, {"flags": {"batch": "--batch 64"}}, "should be one argument"),
        ({}, {"flags": {"batch": ["--batch"]}}, "needs {}"),
        ({}, {"flags": {"rank_batch": "-b"}}, "battery.batch: should divide by 3"),
        ({}, {"flags": {"micro_batch": "-b", "accumulation": "-k"}, "batch": 36}, "should divide by 8"),
        ({}, {"batch": 8}, "too small for 12"),
        ({}, {"ranks": [0]}, "battery.ranks"),
        ({"run": {"command": ["t"], "ranks": 2}}, {}, "run.ranks: a battery sets"),
        ({"run": {}}, {}, "needs the trainer's `command`"),
        ({"vars": {"accumulation": 2}}, {}, "vars.accumulation: the battery uses this name"),
    ],
)
def test_a_mistake_is_refused(keys, battery, message):
    with pytest.raises(UserError, match=message):
        expand(keys, **battery)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(suites=("b.yaml",), only=(), **battery):
        data = {"run": {"command": ["echo"]}, "battery": {"flags": FLAGS, "batch": 48, **battery}}
        Path("b.yaml").write_text(json.dumps(data))
        Path("plain.yaml").write_text("run: {command: [echo]}")
        found = make_plan(load_settings({"suites": list(suites), "only": list(only)}))["suites"]
        return {suite["name"]: suite for suite in found}

    return plan


def running(suites):
    return {name: count for name, s in suites.items() if (count := sum(not c["skip"] for c in s["cases"]))}


@pytest.mark.parametrize(
    ("battery", "cases", "gap"),
    [
        ({"ranks": [1]}, 2, "several ranks"),
        ({"ranks": [1, 2], "accumulation": 1}, 2, "accumulation"),
        ({"ranks": [1], "accumulation": 1}, 1, "several ranks"),
    ],
)
def test_one_rank_and_one_micro_batch_are_allowed(planned, battery, cases, gap):
    logs = {"checksum": "crc", "step_time": "seconds", "reductions": "count", "test_rows": "rows"}
    suites = planned(logs=logs, weights="{stage}/w*", **battery)
    assert running(suites) == {"b_parity": cases, "b_repeat": 3, "b_resume": 1}
    assert gap in {line.partition(":")[0] for line in suites["b_parity"]["not_covered"]}
    checks = [check for suite in suites.values() for check in suite["checks"]]
    assert not [check["name"] for check in checks if check["skip"]]
    assert any(check["kind"] == "identical" for check in checks) == (2 in battery["ranks"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"micro_batch": "--mb={}", "accumulation": ["-o", "accum", "{}"]}, "--mb=4 -o accum 4"),
        ({"global_accumulation": "--accum"}, "--accum 12"),
        ({"accumulation": "--accum={{ accumulation * num_ranks }}"}, "--accum=12"),
        ({"accumulation": ["--accum", "{{ accumulation + 1 }}"]}, "--accum 5"),
        ({"accumulation": "--{{ 'acc' ~ 'um' }}"}, "--accum 4"),
    ],
)
def test_every_spelling_of_a_flag_reaches_the_command(planned, flags, words):
    case = planned(flags=flags)["b_parity"]["cases"][-1]
    assert case["params"] == {"num_ranks": 3, "accumulation": 4}
    assert case["job"]["stages"][0]["command"] == ["echo", *words.split()]


def test_a_suite_is_selected_by_its_name(planned):
    assert running(planned(["b_resume", "plain.yaml"])) == {"b_resume": 1, "plain": 1}
    assert running(planned(["./b_parity"], ["num_ranks=2"])) == {"b_parity": 2}
    assert running(planned(only=["b_repeat"])) == {"b_repeat": 3}
    with pytest.raises(UserError, match="no suite this name"):
        planned(["b_resume"], flags={})


def test_only_a_default_tolerance_yields_to_the_printed_digits():
    loss, norm = expand(logs={"grad_norm": "norm"}, tolerances={"grad_norm": 1e-4})["b_parity"].checks
    assert (loss.to_printed_digits, norm.to_printed_digits) == (True, False)


def test_an_unlike_trainer_passes_and_its_bugs_are_found(traingate):
    traingate.write(
        "b.yaml",
        f"""
        matrix: {{bug: [none, shuffle, velocity, short]}}
        run:
          command: ['{sys.executable}', -S, '{HERE / "other_trainer.py"}', "bug={{{{ bug }}}}"]
          env: {{LOG: "{{stage}}.csv"}}
          pack: 16
        metrics: [{{format: csv, file: "{{stage}}.csv", rename: {{train_objective: cost}}}}]
        battery:
          flags: {{rank_batch: "data.per_device={{}}", stop: "max_steps={{}}",
                  save: "save={{}}", resume: "load={{}}"}}
          logs: {{loss: cost}}
          batch: 8
          train_rows: 50
          ranks: [2]
        """,
    )
    assert traingate("run", "b.yaml").returncode == 1
    checks = [check for suite in traingate.summary()["suites"] for check in suite["checks"]]
    assert {check["verdict"] for check in checks if check["params"]["bug"] == "none"} == {"pass"}
    assert {
        (check["params"]["bug"], check["name"], check["first_step"], check["hint"].partition(":")[0])
        for check in checks
        if check["verdict"] == "fail"
    } == {
        ("shuffle", "loss", 7, "shuffling"),
        ("velocity", "resume_loss", 17, "optimizer or scheduler state"),
    }
    errors = [
        check for check in checks if check["name"] == "expect_loss_steps" and check["verdict"] == "error"
    ]
    assert {check["params"]["bug"] for check in errors} == {"short"}
