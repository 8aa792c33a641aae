"""A run does not pass if its own log refutes it, whatever the suite reads from that log."""

import json

import pytest

from building import judged, planned, trained
from traingate.errors import UserError


def lines(form, steps):
    return "".join(form.format(step=step, loss=f"{1 / (step + 1):.4f}") + "\n" for step in steps)


STEPS = lines("step {step} loss: {loss} lr: 0.1", range(1, 6))
MORE = lines("step {step} loss: {loss} lr: 0.1", range(6, 9))
TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
    "RuntimeError: CUDA out of memory\n"
)
CAUGHT = TRACEBACK.replace("<module>", "upload")


def bar(name, steps, total, end="loss={loss}"):
    form = f"\r{name}: 50%|##| {{step}}/{total} [00:01<00:01, 9.1it/s, {end}]"
    return lines(form, steps).replace("\n", "")


def megatron(nans):
    return "".join(
        f" iteration {step}/ 3 | elapsed time per iteration (ms): 13.9 | lm loss: 1.2E+01 |"
        f" number of skipped iterations: 1 | number of nan iterations: {nans * (step == 2)} |\n"
        for step in (1, 2, 3)
    )


REFUTED = {
    STEPS + TRACEBACK: "RuntimeError: CUDA out of memory",
    STEPS + "".join(f"[rank1]: {line}\n" for line in TRACEBACK.splitlines()): "RuntimeError",
    STEPS + TRACEBACK + "wandb: Run summary:\nwandb: loss 0.2\nJob finished\n": "RuntimeError",
    STEPS + TRACEBACK + lines("step {step} val_loss: {loss}", (1, 2)): "RuntimeError",
    "loss: 0.5\nloss: 0.4\n" + TRACEBACK + "wandb: train/loss 0.4\n": "RuntimeError",
    TRACEBACK: "RuntimeError",
    STEPS + "run.sh: line 3:  4711 Segmentation fault      (core dumped) python train.py\n": "Segmentation",
    STEPS + "run.sh: line 3: 12 Terminated  python train.py\n": "Terminated",
    lines("Training {step}/100 loss={loss}", (1, 2, 3)): "3 of 100",
    lines("step {step} out of 100 loss {loss}", (1, 2, 3)): "3 of 100",
    STEPS + "step=6 skipped=1 reason=nan_loss\n": "reason=nan_loss",
    STEPS + "skipped_nan_batches=3\n": "skipped_nan_batches",
    STEPS + "Killed\n": "Killed",
    STEPS + "SIGTERM: saved a checkpoint\n": "SIGTERM",
    STEPS + "[rank: 0] Received SIGTERM: 15\n" + MORE: "Received SIGTERM",
    STEPS + "Caught signal 15, saving\ndone\n": "signal 15",
    STEPS + "exiting program after receiving SIGTERM.\n": "receiving SIGTERM",
    STEPS + "terminate called after throwing an instance of 'c10::Error'\n": "terminate called",
    "python: can't open file 'train.py': [Errno 2] No such file or directory\n": "can't open file",
    lines("step {step}/100 loss: {loss}", (1, 2, 3)): "step 3 of 100",
    lines("iter {step} of 100, loss {loss}", (10, 20, 30)) + "done\n": "iter 30 of 100",
    lines("Epoch {step}/10\n5/5 - 1s - loss: {loss}", (1, 2)): "epoch 2 of 10",
    lines("Epoch [1/1][{step}/500] loss {loss}", (0, 100, 200)): "200 of 500",
    bar("Training", (1, 2, 3), 100) + "\n": "3 of 100",
    STEPS + "step 6 loss: nan lr: 0.1\n": "loss (rank 0) is nan at step 6",
    STEPS + "step 6 loss: tensor(nan) lr: 0.1\n": "is nan at step 6",
    STEPS + "step 6 loss: tensor(nan, device='cuda:0', grad_fn=<NllLossBackward0>) lr: 0.1\n": "is nan at",
    STEPS + "step 6 loss: Array(inf, dtype=float32) lr: 0.1\n": "is inf at step 6",
    STEPS + "step 6 loss: diverged lr: 0.1\n": "'diverged' is not a number",
    STEPS + "step 6 loss: nan lr: 0.1\n" + MORE: "is nan at step 6",
    "step=1 loss=0.5 lr=1\nstep=2 loss= lr=1\nstep=3 loss=0.4 lr=1\nstep=4 loss=0.3 lr=1\n": "nan at step 2",
    lines("step={step} loss= speed=3{step}", (1, 2, 3)): "is never a number",
    lines('{{"step": {step}, "loss": null, "speed": 3{step}}}', (1, 2, 3)): "is never a number",
    STEPS + "WARNING: NaN loss detected, skipping batch\n" + MORE: "NaN loss detected",
    STEPS + "Skipping step 6: loss is nan\n" + MORE: "Skipping step 6",
    STEPS + "WARNING: NAN LOSS, SKIPPING THE BATCH\n" + MORE: "SKIPPING THE BATCH",
    STEPS + "Skipped 3 batches with non-finite loss\n": "Skipped 3 batches",
    megatron(nans=1): "number of nan iterations: 1",
    "{'loss': 1.4, 'grad_norm': 1.1, 'epoch': 0.1}\n{'loss': 0.0, 'grad_norm': nan, 'epoch': 1}\n": "is nan",
}
HEALTHY = [
    "Registered a handler for SIGTERM\n" + STEPS,
    lines("step {step}/5 loss: {loss}", range(1, 6)) + "tracker: received SIGTERM\n",
    "Received SIGUSR1, dumping stacks\n" + lines("step {step} loss: 0.{step}", range(1, 40)),
    STEPS + CAUGHT + MORE,
    STEPS + "Exception ignored in: <function Pool.__del__>\n" + CAUGHT,
    STEPS + "test error: 0.03\nno errors\n",
    lines("step {step}/5 loss: {loss}", range(5)),
    lines("step {step}/100 loss: {loss}", range(0, 100, 10)),
    lines("step {step}/95 loss: {loss}", range(10, 95, 10)),
    lines("step {step}/3 loss: {loss}", (1, 2, 3)) + "Evaluating batch 2/50\nLoading shard 1/4\n",
    lines("Train Epoch: 1 [{step}/60000 (1%)]\tLoss: {loss}", range(0, 60000, 6400)),
    STEPS + "Test set: Average loss: 0.03, Accuracy: 990/1000 (99%)\n",
    bar("Epoch 0", [0], 3, "loss=nan") + bar("Epoch 0", (1, 2, 3), 3) + "\n",
    "check_for_nan_in_loss ..... True\nskip_nan_loss: false\n"
    + STEPS
    + "skipped 0 batches with a NaN loss\n",
    "Gradient overflow. Skipping step, loss scaler 0 reducing loss scale to 32768.0\n" + STEPS,
    lines("step {step} loss: {loss} best_loss: inf grad_norm: inf", (1, 2, 3)),
    "epoch 1 loss: 0.5 val_loss: nan\nepoch 2 loss: 0.4 val_loss: 0.6\n",
    megatron(nans=0),
    "model parallel group: world_size=4\n" + STEPS,
    "step 1/3: load data\nstep 2/3: train\n" + STEPS,
    STEPS + "RelativeError: 0.01\n",
    lines("step={step} loss={loss} aux_loss=None skipped_nan_batches=0", (1, 2, 3)),
    "Skipping inf.json\n" + STEPS,
    lines("epoch {step} loss {loss}, {step}0/100, lr 0.1", (1, 2, 3)),
    "+ python train.py --skip-nan\n" + STEPS,
    "nothing to see\n",
]


def results(folder, logs, more="", command="[cat, '{{ suite_dir }}/{{ n }}.log']"):
    """For each log: the messages of the checks on it that did not pass."""
    for number, log in enumerate(logs):
        (folder / f"{number}.log").write_text(log)
    suite = f"matrix: {{n: {json.dumps(list(range(len(logs))))}}}\nrun: {{command: {command}}}\n{more}"
    if "checks:" not in more:
        suite += "\nchecks: [{kind: bounds, metric: wall_seconds, below: 1000}]"
    checks = judged(trained(planned(folder, suite)))["checks"]
    assert checks
    flawed = [check for check in checks if check["verdict"] != "pass"]
    return [
        "; ".join(check["message"] for check in flawed if check["params"].get("n", 0) == number)
        for number in range(len(logs))
    ]


def test_a_refuted_run_does_not_pass_in_a_suite_of_speed(tmp_path):
    found = dict(zip(REFUTED, results(tmp_path, REFUTED), strict=True))
    assert {log: said for log, said in found.items() if REFUTED[log] not in said} == {}


def test_a_healthy_log_raises_no_alarm(tmp_path):
    assert {log: said for log, said in zip(HEALTHY, results(tmp_path, HEALTHY), strict=True) if said} == {}


def test_a_pattern_does_not_hide_the_rest_of_the_log(tmp_path):
    logs = [STEPS, STEPS + TRACEBACK, STEPS + "step 6 loss: nan lr: 0.1\n"]
    found = results(tmp_path, logs, r"metrics: [{name: lr, pattern: 'lr: (?P<value>\S+)'}]")
    assert list(map(bool, found)) == [False, True, True]


def test_early_stopping_is_declared_in_one_line_and_excuses_nothing_else(tmp_path):
    short = lines("step {step}/100 loss: {loss}", (1, 2, 3))
    found = results(tmp_path, [short, short + TRACEBACK], "stops_early: true")
    assert list(map(bool, found)) == [False, True]
    with pytest.raises(UserError, match="no stage 'mian'"):
        planned(tmp_path, "run: {command: ['true']}\nstops_early: [mian]")


def test_only_the_alarm_that_is_named_is_tolerated(tmp_path):
    logs = [STEPS + "ConnectionError: no route to the tracker\n", STEPS + TRACEBACK]
    assert list(map(bool, results(tmp_path, logs, "tolerate: to the tracker"))) == [False, True]


def test_sparse_columns_are_healthy_and_a_hole_in_a_dense_one_is_not(tmp_path):
    head = "epoch,step,train_loss,val_loss,lr\n"
    sparse = head + "".join(f",{n}9,,,0.1\n{n},{n}9,0.{n}1,,\n{n},{n}9,,0.{n}2,\n" for n in range(1, 5))
    holed = head + "0,1,0.5,,0.1\n0,2,,,0.1\n0,3,0.4,,0.1\n0,4,0.3,0.6,0.1\n"
    command = "[cp, '{{ suite_dir }}/{{ n }}.log', metrics.csv]"
    found = results(tmp_path, [sparse, holed], "metrics: [{file: metrics.csv}]", command)
    assert found[0] == "" and "is nan at step 2" in found[1]


@pytest.mark.parametrize(
    "check",
    [
        "kind: agree, metric: accuracy, across: n",
        "kind: parity, metric: lr, reference: {n: 0}, reduce: last, better: lower",
        "kind: parity, metric: accuracy, reference: {n: 0}",
    ],
)
def test_compared_runs_are_of_one_length(tmp_path, check):
    logs = [STEPS + MORE + "accuracy=97\n", STEPS + "accuracy=97\n"]
    assert "unequal length" in "".join(results(tmp_path, logs, f"checks: [{{{check}}}]"))
    assert results(tmp_path, logs, f"checks: [{{{check}, same_length: false}}]") == ["", ""]


@pytest.mark.parametrize(
    ("script", "file", "is_stale"),
    [
        ("cp -p $0/train.log .", "train.log", True),
        ("touch $0/train.log", "{{ suite_dir }}/train.log", True),
        ("cat $0/0.log > $0/train.log", "{{ suite_dir }}/train.log", False),
    ],
)
def test_an_old_log_is_stale_unless_it_was_written_again(tmp_path, script, file, is_stale):
    (tmp_path / "train.log").write_text(STEPS)
    command = f"[sh, -c, '{script}', '{{{{ suite_dir }}}}']"
    (found,) = results(tmp_path, [STEPS], f"metrics: [{{file: '{file}'}}]", command)
    assert ("is stale" in found) == bool(found) == is_stale
