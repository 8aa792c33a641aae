import json
import math

import pytest


def test_lbann_keeps_phases_models_and_instances_apart(case):
    assert case.values(
        "model0 (instance 0) validation categorical accuracy : 91%\n"
        "mmodel0 (instance 0) test accuracy : 97.5%model0 (instance 1) test accuracy : 96%\n"
        "model1 (instance 0) test accuracy : 50%\n"
        "model0 (global min) test accuracy : 96%\n"
        "model0 (instance 0) test mini-batch time statistics : 0.5s mean, 2.1e-05s stdev\n"
    ) == {
        ("validation_accuracy", None, "0"): [91],
        ("test_accuracy", None, "0"): [97.5],
        ("test_accuracy", None, "1"): [96],
        ("test_accuracy", None, "model1/0"): [50],
        "global_min_test_accuracy": [96],
        ("test_mean", None, "0"): [0.5],
        ("test_stdev", None, "0"): [2.1e-05],
    }


def test_lbann_nan_with_a_unit(case):
    (values,) = case.values("Model 0 training epoch 1 run time : -nans\n").values()
    assert math.isnan(values[0])


def test_megatron_that_drops_its_loss_is_not_trusted(case):
    good = " iteration 1/ 9 | lm loss: 1.20E+01 | grad norm: 2.0 |\n"
    skipped = " iteration 2/ 9 | grad norm: nan |\n"
    assert "print no loss" in case.read(good + skipped + skipped)["lm_loss"]["problem"]
    loss = case.read(good + skipped + good.replace("1/", "3/"))["lm_loss"]
    assert (loss["steps"], loss["problem"], loss["resolution"]) == ([1, 3], "", 0.1)


def test_megatron_early_releases_and_the_test_set(case):
    assert case.values(
        " iteration 1/ 9 | elapsed time per iteration (ms): 5.5 | learning rate 1.5E-04 | lm loss 9.1E+00 |\n"
        " validation loss at iteration 1 on test set | lm loss value: 8.0E+00\n"
    ) == {
        "elapsed_time_per_iteration_ms": [5.5],
        "learning_rate": [1.5e-4],
        "lm_loss": [9.1],
        "test_lm_loss_value": [8],
    }


def test_megatron_golden_values(case):
    entry = {"start_step": 0, "step_interval": 5}
    golden = {"lm loss": entry | {"values": [10.5, 9.5]}, "time": entry | {"values": {"7": 0.5}}, "avg": 2}
    found = case.read(json.dumps(golden))
    assert {name: (series["steps"], series["values"]) for name, series in found.items()} == {
        "lm_loss": ([0, 5], [10.5, 9.5]),
        "time": ([7], [0.5]),
        "avg": ([None], [2]),
    }


@pytest.mark.parametrize("between", ["\b\b\b\r", "\n"])
@pytest.mark.parametrize(
    "drawings",
    [
        ["1/2 ━━━━ 9s 9ms/step - loss: 9.0", "2/2 ━━━━ 0s 9ms/step - loss: 8.0", "2/2 ━━━━ 3s 9ms/step - {}"],
        [
            "1/2 [=>.] - ETA: 9s - loss: 9.0",
            "2/2 [===] - ETA: 0s - loss: 8.0",
            "2/2 [===] - 0s 9ms/step - {}",
        ],
        ["      1/Unknown - 1s 1s/step - loss: 9.0", "2/2 [===] - 3s 2s/step - {}"],
        ["2/2 - 3s - {} - 3s/epoch - 2s/step"],
        [" - 3s - {}"],
        ["3s - {}"],
    ],
)
def test_keras_gives_one_value_an_epoch(case, drawings, between):
    epoch = between.join(drawings).format("loss: 5.0000e-04 - val_loss: 0.2500")
    found = case.read(f"Epoch 1/2\n{epoch}\nEpoch 2/2\n{epoch}\n")
    assert (found["loss"]["steps"], found["loss"]["values"]) == ([1, 2], [5e-4, 5e-4])
    assert found["val_loss"]["values"] == [0.25, 0.25]


def test_keras_csv_with_validation_every_other_epoch(case):
    text = "epoch,loss,val_loss\n0,0.9,NA\n1,0.8,0.7\n2,0.6,NA\n3,0.5,0.4\n4,0.3,NA\n"
    series = case.read(text, format="keras")["val_loss"]
    assert (series["steps"], series["values"], series["problem"]) == ([1, 3], [0.7, 0.4], "")


def test_huggingface_output(case):
    assert case.values(
        "optimizer {'lr': 5e-05, 'betas': [0.9, 0.999]}\n"
        " 10%|#  | 1/10\r    \r{'loss': '0.5', 'grad_norm': tensor(1.5, device='cuda:0'), 'epoch': 0.1}\n"
        "{'eval_loss': 0.25, 'eval_f1': {'loss': 9}, 'eval_each': [1, 2], 'epoch': 0.2}\n"
        "***** eval metrics *****\n  eval_loss    =  0.2500\n  eval_runtime = 0:01:02.50\n"
    ) == {"loss": [0.5], "grad_norm": [1.5], "epoch": [0.1, 0.2], "eval_loss": [0.25], "eval_runtime": [62.5]}


def test_huggingface_state_whose_summary_follows_the_last_loss(case):
    history = [{"step": step, "epoch": step / 10, "loss": 1 / step} for step in (1, 2)]
    history.append({"step": 3, "epoch": 0.3, "train_loss": 0.7})
    loss = case.read(json.dumps({"max_steps": 3, "log_history": history}, indent=2))["loss"]
    assert (loss["steps"], loss["values"], loss["problem"]) == ([1, 2], [1, 0.5], "")


def test_chainer_cell_that_overflows_before_a_blank_one(case):
    header = "epoch       main/loss   validation/main/loss  elapsed_time\n"
    row = f"\x1b[J{1:<10g}  {-1.23456e-05:<10g}  {'':22}{23.5:<12g}  \n"
    assert case.values(header + row) == {"main_loss": [-1.23456e-05], "elapsed_time": [23.5]}


def test_mlperf_generations(case):
    found = case.read(
        ":::MLPv0.5.0 ssd 100.5 (a.py:1) run_start\n"
        ':::MLPv0.5.0 ssd 101.0 (a.py:1) eval_accuracy: {"epoch": 13, "value": {"BBOX": 0.38}}\n'
        ':::MLLOG {"key": "world_size", "value": 8}\n'
        ':::MLLOG {"time_ms": 200000, "key": "run_stop", "value": null, "metadata": {"status": "success"}}\n'
    )
    assert {name: (series["steps"], series["values"]) for name, series in found.items()} == {
        "eval_accuracy_bbox": ([13], [0.38]),
        "time_to_train": ([None], [99.5]),
    }


@pytest.mark.parametrize(
    "training",
    [
        "ppocr INFO: epoch: [1/200], global_step: 20, loss: 1.5, ips: 9.5 samples/s, eta: 10 days, 18:04:28",
        "ppcls INFO: [Train][Epoch 1/9][Iter: 20/99]lr(Cosine): 0.1, loss: 1.5, batch_cost: 0.5s",
        "ppdet.engine INFO: Epoch: [0] [ 20/87] learning_rate: 0.1 loss: 1.5 eta: 8:28:32 batch_cost: 8.7",
        "global step 20, epoch: 1, batch: 5, loss: 1.5, speed: 2.1 step/s",
        "step 20/938 - loss: 1.5 - acc: 0.5 - 12ms/step",
    ],
)
def test_paddle_toolkits_keep_evaluation_apart(case, training):
    found = case.read(f"{training}\n[Eval][Epoch 1][Iter: 0/9]loss: 7.0\n[Eval][Epoch 1][Avg]loss: 2.5\n")
    assert (found["loss"]["steps"], found["loss"]["values"]) == ([20], [1.5])
    assert found["eval_loss"]["values"] == [2.5]
    assert "eta" not in found


def test_torchtitan_leaves_out_the_pipeline_placeholder(case):
    line = "[rank{}]:step:  1  loss: {}  memory:  1.5GiB(5.5%)  tps: 1,615  mfu: N/A\n"
    found = case.values(line.format(0, "-1.0000") + line.format(1, " 7.5000"))
    assert [key for key in found if key[0] in ("loss", "mfu")] == [("loss", 1, None)]
    assert (found["tps", 0, None], found["memory", 0, None]) == ([1615], [1.5])


def test_tf_cnn_benchmarks_follows_its_header(case):
    assert case.values(
        "Step\tImg/sec\tloss\n1\timages/sec: 140.5 +/- 0.0 (jitter = 0.1)\t8.186 1604300506\n"
        "Accuracy @ 1 = 0.3692 Accuracy @ 5 = 0.6404 [50 examples]\n"
    ) == {
        "images_sec": [140.5],
        "jitter": [0.1],
        "loss": [8.186],
        "accuracy_1": [0.3692],
        "accuracy_5": [0.6404],
    }


@pytest.mark.parametrize(
    "document",
    [
        {"step": [1, 2], "loss": [0.5, 0.25]},
        {"name": "run", "history": [{"step": 1, "loss": 0.5}, {"Step": 2.0, "Loss": "0.25"}]},
    ],
)
def test_json_layouts(case, document):
    loss = case.read(json.dumps(document))["loss"]
    assert (loss["steps"], loss["values"]) == ([1, 2], [0.5, 0.25])


def test_key_value_among_other_words(case):
    assert case.values(
        "train.py --lr=3 mode=fast\nINFO step=1, loss=  0.5, tokens=1,024 | acc=97%\n"
        "step=2 loss=0.25step=2 loss=0.75\n"
    ) == {"loss": [0.5, 0.25, 0.75], "tokens": [1024], "acc": [97]}


def test_megatron_golden_placeholders_are_gaps_and_a_logged_nan_is_not(case):
    values = {"1": "nan", "2": 6.5, "3": math.nan, "4": "nan"}
    loss = case.read(json.dumps({"lm loss": {"start_step": 1, "values": values}}))["lm_loss"]
    assert (loss["steps"], repr(loss["values"])) == ([2, 3], "[6.5, nan]")


def test_megatron_throughput_before_the_step_and_several_validation_sets(case):
    assert case.values(
        " samples/sec: 4.5 | iteration 10/ 30 | lm_loss: 5.5E+00 |\n"
        " validation-0 loss at iteration 10 | lm loss value: 6.0E+00 |\n"
        " validation-1 loss at iteration 10 | lm loss value: 7.0E+00 |\n"
    ) == {"samples_sec": [4.5], "lm_loss": [5.5], "lm_loss_value": [6], "validation_1_lm_loss_value": [7]}


def test_paddle_steps_go_with_their_epoch(case):
    line = "ppcls INFO: [Train][Epoch {}/9][Iter: {}/2]loss: 1.5\n"
    assert case.read("".join(line.format(e, n) for e in (1, 2) for n in (0, 1)))["loss"]["running"] == [
        0,
        1,
        2,
        3,
    ]


def test_nccl_tests_with_no_reduction_and_with_a_broken_row(case):
    header = "#  size  count  type  redop  time  algbw  busbw  error  time  algbw  busbw  error\n"
    row = "  1024  256  float         9.5  0.11  0.16  0e+00  9.0  0.12  0.17  N/A\n"
    busbw = case.read(header + row)["busbw"]
    assert (busbw["steps"], busbw["values"], busbw["problem"]) == ([1024], [0.16], "")
    assert case.read(header + "  512  128  float  sum node1:7:7 [0] NCCL INFO Launch\n" + row)["busbw"][
        "problem"
    ]


def test_osu_benchmarks_in_one_log_stay_apart(case):
    assert case.values(
        "# OSU MPI Bandwidth Test v5.6\n# Size      Bandwidth (MB/s)   Validation\n1      2.50      Fail\n"
        "# OSU MPI Barrier Latency Test v5.6\n# Avg Latency(us)\n     1.25\n"
    ) == {"bandwidth_mb_s": [2.5], "validation": [0], ("avg_latency_us", None, "MPI Barrier Latency"): [1.25]}
