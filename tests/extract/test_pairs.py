"""The general reader: pairs in any spelling, the choice of step, and settings. All lines are made up."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

# Each is printed with n = 1, 2, 3 and v = 4.5, 3.25, 2.125.
LINES = {
    "iter {n}: loss {v}, time 20.00ms, mfu 3.00%": {"loss", "time", "mfu"},
    "s:{n} trl:{v} lr:0.0001": {"trl", "lr"},
    "(worker pid=100) step:{n} - train/loss:{v} - train/grad_norm:1.5": {"train_loss", "train_grad_norm"},
    "INFO:root:step:{n} loss:{v}": {"loss"},
    "I0102 03:04:05.123456 1407 train.py:55] Step {n}, Loss {v}": {"loss"},
    "2026-01-02 03:04:05.123 | INFO | __main__:train:12 - step {n} | loss {v} | 950 tok/s": {"loss", "tok_s"},
    "[2026-01-02 03:04:05,120][trainer][INFO] - loss = {v}, step = {n} (0.5 sec)": {"loss"},
    "loss: {v} (global step {n})": {"loss"},
    "After {n} steps the loss is {v}": {"loss"},
    "Iteration {n}, loss = {v}": {"loss"},
    "[{n}/500] loss {v} time 0.5 s data time: 0.1 s": {"loss", "time", "data_time"},
    "step {n}/20 | train loss {v} (+0.5z) | norm 2.5": {"train_loss", "norm"},
    "| epoch 1 | {n}/ 2983 batches | ms/batch 20.5 | loss {v}": {"epoch", "ms_batch", "loss"},
    "Epoch: [0][ {n}/5005]\tTime 0.5 ( 0.6)\tLoss {v} (7.0)\tAcc@1 0.5": {"epoch", "time", "loss", "acc_1"},
    "Train Epoch: 1 [{n}/60000 (1%)]\tLoss: {v}": {"epoch", "loss"},
    "Train: 0 [ {n}/1251 ( 0%)]  Loss: {v} (6.9)  Time: 0.5s, 500.5/s": {"epoch", "loss", "time"},
    "Epoch [1/10], Step [{n}/600], Loss: {v}": {"epoch", "loss"},
    "[0/25][{n}/782] Loss_D: {v} D(x): 0.5": {"epoch", "loss_d", "d_x"},
    "[1,  {n}] loss: {v}": {"epoch", "loss"},
    "Epoch(train) [1][{n}/3]  lr: 1.0e-03  eta: 0:00:09  loss: {v}": {"epoch", "lr", "loss"},
    "Epoch {n}/3 - loss: tensor({v}, device='cuda:0')": {"loss"},
    "epoch=0/micro_step=8/global_step={n}, Speed={v}, Mem=1.5GB": {"epoch", "micro_step", "speed", "mem"},
    "epoch 001: 7 / 90 loss={v}, num_updates={n}": {"epoch", "loss"},
    "Epoch 0:  10%|#  | {n}/100 [00:01<00:09, 9.5it/s, loss={v}]": {"epoch", "loss"},
    "Metrics(step={n}, loss={v})": {"loss"},
    "{{'step': {n}, 'train/loss': {v}}}": {"train_loss"},
    "[{n}] loss {v}": {"loss"},
    "{n}: loss {v}": {"loss"},
    "[{n}]\ttraining's l2: {v}\tvalid's l2: 0.5": {"training_l2", "valid_l2"},
    "I0102 03:04:05.1 12 writer.py:48] [{n}] loss={v}": {"loss"},
    "(trainer:72) INFO: 1epoch:train:1-{n}batch: loss={v}": {"epoch", "loss"},
    'DLLL {{"step": [0, {n}], "data": {{"loss": {v}}}}}': {"epoch", "loss"},
    "host-03:0\tlib.train:979\tINFO\t[step={n}/90,epoch=0]\n    loss={v}": {"epoch", "loss"},
    "Epoch  mem  box_loss  Size\n  {n}/9  2.5G  {v}  640: 100%|##| 8/8 [00:02<00:00]": {
        "box_loss",
        "size",
    },
    "| step | train loss |\n|---|---|\n| {n} | {v} |": {"train_loss"},
    "[INFO] epoch  step  loss\n[INFO] 0  {n}  {v}": {"epoch", "loss"},
    "E  #    LOSS NER\n0  {n}  {v}": {"epoch", "loss_ner"},
    "---------\n| time/ |  |\n|   reward | {v} |\n|   iterations | {n} |\n---------": {"reward"},
    "Ep. 1 : Up. {n} : Cost {v}": {"ep", "cost"},
    "epoch 1 n_updates {n} loss {v}": {"epoch", "loss"},
    "step:{n}-loss:{v}-acc:0.5": {"loss", "acc"},
    "step：{n}，loss：{v}": {"loss"},
    "{n} train {v}": {"train"},
    "{n} {v}": {"value"},
    "1700000000000 {v} {n}": {"value"},
    "Training {n}/20 loss: {v}": {"loss"},
    "2026-01-02 03:04:05 - main - {n}/20 - loss: {v}": {"loss"},
    "Epoch 1, {n}/20, loss {v}": {"epoch", "loss"},
    "epoch {n}\naccuracy: {v}%, (5{n}/900)": {"accuracy"},
    "epoch {n}\n 5%|# | 1/200 [00:07<24:23,  7.36s/it]loss: {v}": {"loss"},
    "epoch {n} Val Loss: {v}\n  saved (val_loss=9)": {"val_loss", "saved_val_loss"},
    "epoch {n}\nrecall: {v}\ncat: recall: 9": {"recall", "cat_recall"},
    "{n}/20\n  loss: {v}": {"loss"},
    "step {n} time 0.{n}\n  loss: {v}\n  acc: 0.5": {"time", "loss", "acc"},
    "Step {n}/20\n  train:\n    loss: {v}\n  val:\n    loss: 9": {"loss", "val_loss"},
    "step {n} train loss = {v}\nstep {n} loss: 9": {"train_loss", "loss"},
    '{{"epoch": 1, "update": 0.25, "loss": "{v}", "num_updates": "{n}"}}': {"epoch", "update", "loss"},
}
VALUES = [4.5, 3.25, 2.125]
SETTINGS = [
    "Namespace(world_size=-1, rank=-1, lr=0.1, epoch=0, loss_scale=128.0)",
    "+ python3 -m demo.main data.train_batch_size=32 trainer.total_epochs=1",
    "Config:\noptimizer = dict(type='SGD', lr=0.03, momentum=0.8)\nseed = 5\nwidth = 3",
    "  lr: 0.1\n  epoch: 90\n  world_size: 1\n  target_accuracy: 0.9\n  loss: 1.0\n  batch_size: 8",
    "Net(\n  (0): Conv2d(3, 64, kernel_size=(7, 7), eps=1e-05)\n  (1): Dropout(p=0.1)\n"
    "  size=(7, 7), depth=2\n)",
    "TrainingArguments(\nadam_beta1=0.9,\nlocal_rank=0,\nwidth=3,\n)",
    "***** Running training *****\n  Num examples = 500\n  Total optimization steps = 100",
    "lr=0.1 batch_size=32 width=3",
    "Run with this config:\n  loss: 0.5\n  goal:\n    accuracy: 0.9",
    "seed=1\nwidth=3\nworld_size=1\nmomentum=0.9",
    '{"lr": 0.1, "batch_size": 32, "width": 3}',
    '{\n  "lr": 0.1,\n  "width": 3\n}',
    "| lr | 0.1 |\n| width | 3 |",
    "node001:12:12 [3] NCCL INFO Channel 02/0 : 3[3] -> 4[4] via P2P\nLoaded 500 samples in 3 s",
]


def log(line, values=VALUES):
    return "".join(line.format(n=n, v=value) + "\n" for n, value in enumerate(values, 1))


@pytest.mark.parametrize("line", LINES)
def test_spellings(case, line):
    found = case.read(log(line))
    assert set(found) == LINES[line]
    assert [series["steps"] for series in found.values() if series["values"] == VALUES] == [[1, 2, 3]]
    assert not any(series["problem"] for series in found.values())


@pytest.mark.parametrize("line", LINES)
def test_nan_is_never_dropped(case, line):
    found = case.values(log(line, [4.5, "nan", 2.125]))
    assert [repr(values) for values in found.values()].count("[4.5, nan, 2.125]") == 1


@pytest.mark.parametrize("line", LINES)
def test_a_long_log_reads_like_a_short_one(case, line):
    values = [*(n / 8 for n in range(-5, 200)), math.inf, 1e-07]
    found = case.read(log(line, values))
    assert set(found) == LINES[line]
    assert [s["steps"] for s in found.values() if s["values"] == values] == [list(range(1, 208))]


@pytest.mark.parametrize("dump", SETTINGS)
@pytest.mark.parametrize("line", ["step={n} loss={v}", "step {n} | loss: {v}"])
def test_settings_give_no_series(case, dump, line):
    assert case.values(f"{dump}\n{log(line)}") == {"loss": VALUES}


@pytest.mark.parametrize("dump", SETTINGS[:-4])
def test_where_settings_are_all_a_pattern_is_shown_that_fits(case, dump):
    text = f"{dump}\n{log('<{n}> ~ {v} ok')}"
    problem = case.problem(text)
    assert "holds no metrics" in problem
    found = case.read(text, name="x", pattern=problem.split("'")[-2])["x"]
    assert (found["steps"], found["values"]) == ([1, 2, 3], VALUES)


@pytest.mark.parametrize("dump", SETTINGS[:7])
def test_nor_do_those_of_several_runs_in_one_file(case, dump):
    runs = (dump.replace("3", str(width)) + "\n" + log("step {n} | loss: {v}") for width in (3, 4, 5))
    assert case.values("".join(runs)) == {"loss": VALUES * 3}


def test_what_a_trainer_prints_once_on_purpose_is_kept(case):
    text = (
        "rank=0 world_size=2\nresumed_step=4\n" + log("step={n} loss={v}") + "Test accuracy: 97.5%\nrows=9\n"
    )
    names = {series["metric"] for series in case.read(text).values()}
    assert names == {"world_size", "resumed_step", "loss", "test_accuracy", "rows"}


@pytest.mark.parametrize(
    ("other", "name"),
    [
        ("[val] step {n} loss 9", "val_loss"),
        ("step={n} split=test loss=9", "test_loss"),
        ("Epoch {n} done, loss: 9", "epoch_loss"),
        ("Result: loss: 9", "summary_loss"),
        ("[critic] step {n} loss 9", "critic_loss"),
        ("Results:\n  loss: 9", "summary_loss"),
        ("Validation results:\n  loss: 9", "validation_loss"),
    ],
)
def test_one_name_for_two_things_gives_two_series(case, other, name):
    assert case.values(log("step {n} loss {v}\n" + other)) == {"loss": VALUES, name: [9, 9, 9]}


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ("train loss = {v}\nloss: 9", ("train_loss", "loss")),
        ("actor loss = {v}\ncritic loss = 9", ("loss", "critic_loss")),
        ("[train] step {n} loss {v}\n[saved] step {n} loss 9", ("loss", "saved_loss")),
    ],
)
def test_lines_that_take_turns_give_two_series(case, lines, names):
    assert case.values(log(lines)) == dict(zip(names, [VALUES, [9, 9, 9]], strict=True))


@pytest.mark.parametrize("line", ["step {n} loss: {v}", "loss={v}", "Epoch {n}/3\nloss: {v}"])
def test_a_trackers_closing_summary_joins_no_series(case, line):
    summary = "wandb: Run summary:\nwandb: global_step 2\nwandb:        loss 3.25\n"
    assert case.values(log(line) + summary) == {"loss": VALUES, "summary_loss": [3.25]}


def test_a_block_belongs_to_the_rank_of_the_line_above(case):
    found = case.read(log("[lib.train:100, rank=0] [step={n}/50]\n    train/loss={v}"))
    assert {key: series["steps"] for key, series in found.items()} == {("train_loss", 0, None): [1, 2, 3]}


def test_a_share_of_right_answers_is_no_step(case):
    assert case.read(log("correct: {n}/20 loss {v}"))["loss"]["steps"] == [None] * 3


def test_a_value_may_be_given_in_thousands(case):
    values = case.values(log("step {n} speed: {v}", ["3.5K", 150, "41K", "2M", "1.02B"]))
    assert values == {"speed": [3500, 150, 41_000, 2e6, 1.02e9]}


def test_a_closing_record_may_count_steps_that_were_skipped(case):
    line = "time={n}.5 step={n} loss={v}"
    assert not case.read(log(line) + "time=9.5 step=8 final_loss=2\n")["loss"]["problem"]
    assert case.read(log(line) + "time=9.5 step=8\n")["loss"]["problem"]


def test_other_words_on_some_steps_do_not_split_a_series(case):
    assert case.values("[warmup] step 1 loss 3\nstep 2 loss 2\nstep 3 loss 1\n") == {"loss": [3, 2, 1]}


@pytest.mark.parametrize(
    ("line", "running"),
    [
        ("epoch={e} step={n} loss=1.5", [1, 2, 3, 4]),
        ("Epoch {e} [{n}/10] loss: 1.5", [1, 2, 11, 12]),
        ("epoch={e} batch={n} loss=1.5", [1, 2, 3, 4]),
        ("Epoch {e}\nloss: 1.5 [{n}/2]", [1, 2, 3, 4]),
    ],
)
def test_steps_that_restart_go_with_their_epoch(case, line, running):
    loss = case.read("".join(line.format(e=e, n=n) + "\n" for e in (1, 2) for n in (1, 2)))["loss"]
    assert (loss["steps"], loss["epochs"].tolist(), loss["running"]) == ([1, 2, 1, 2], [1, 1, 2, 2], running)


@pytest.mark.parametrize("count", ["steps: ", "n_updates=", "step "])
def test_a_count_holds_for_every_phase_of_its_line_and_is_given_once(case, count):
    found = case.read(log(f"epoch: {{n}}, {count}{{n}}00, size: 8 - train loss: {{v}} - valid loss: 9"))
    for name in ("epoch", "size", "train_loss", "valid_loss"):
        assert found[name]["steps"] == [100, 200, 300]


@pytest.mark.parametrize("brackets", ["[]", "()"])
def test_pairs_in_brackets_are_told_apart_by_the_name_before_them(case, brackets):
    line = "step {n}: now<loss={v}, from 7 clips>, so_far<loss=9, from 70 clips>"
    found = case.values(log(line.translate(str.maketrans("<>", brackets))))
    assert found == {"loss": VALUES, "so_far_loss": [9, 9, 9]}


@pytest.mark.parametrize(
    "prose", ["Mean speed: {n}40 steps in 0:0{n}:10", "Sample: cell S{n} {n}5 row S7 {n}"]
)
def test_prose_that_only_looks_like_a_result_gives_none(case, prose):
    assert case.values(log("step {n} loss {v}\n" + prose)) == {"loss": VALUES}


def test_a_constant_batch_is_a_size_and_no_step(case):
    assert case.read(log("epoch={n} batch=32 loss={v}"))["loss"]["steps"] == [1, 2, 3]


def test_a_count_that_goes_up_and_down_is_a_length_and_no_step(case):
    text = "".join(f"episode {n} steps {size} reward 1.5\n" for n, size in enumerate([9, 30, 20, 50, 40]))
    assert case.read(text)["reward"]["steps"] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("at", [0, 20, 40])
def test_one_odd_line_among_many_is_not_taken_for_settings(case, at):
    values = [*[0.5] * at, math.inf, *[0.5] * (40 - at)]
    assert case.values(log("norm: {v}, step: {n}, lr: 0.1", values))["norm"] == values


@pytest.mark.parametrize("text", ["******", "None"])
@pytest.mark.parametrize("sign", [" ", ": ", "="])
def test_a_last_value_that_is_no_number_leaves_no_earlier_one_standing(case, sign, text):
    assert case.read(log(f"step {{n}} loss{sign}{{v}}", [*VALUES, text]))["loss"]["problem"]


def test_a_step_that_is_worded_unlike_the_others_is_kept(case):
    text = log("step {n} norm {v}") + "[overflow] step 4 norm inf scale 2\n"
    assert case.values(text)["norm"] == [*VALUES, math.inf]


def test_a_step_may_be_counted_in_thousands(case):
    found = case.read("step:900 loss:3\nstep:1K loss:2\nstep:1.1M loss:1\n")
    assert (set(found), found["loss"]["steps"]) == ({"loss"}, [900, 1000, 1_100_000])


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize(
    ("head", "line", "source"),
    [
        ("", "step {n} time {v}", {}),
        ("", "step={n} time={v}", {}),
        ("step,time\n", "{n},{v}", {}),
        ("", "<{n}> {v}", {"name": "time", "pattern": r"<(?P<step>\d+)> (?P<value>\S+)"}),
    ],
)
def test_a_metric_that_changes_its_unit_is_not_trusted(case, head, line, source, repeats):
    def problem(*values):
        return case.read(head + log(line, [v for v in values for _ in range(repeats)]), **source)["time"][
            "problem"
        ]

    assert "printed in ms and in s" in problem("950ms", "1.2s", "940ms")
    assert not problem("1.5s", "1.2sec", "1.1")


def test_lines_below_a_heading_take_its_epoch(case):
    found = case.read(log("Epoch {n}/3\n---\ntrain Loss: {v} Acc: 0.5\nval Loss: 9 Acc: 0.25"))
    assert {name: series["steps"] for name, series in found.items()} == {
        name: [1, 2, 3] for name in ("train_loss", "acc", "val_loss", "val_acc")
    }


def test_a_count_that_is_printed_once_heads_nothing(case):
    assert case.read("Epoch 0\n" + log("loss: {v}"))["loss"]["steps"] == [None] * 3


def test_key_value_takes_only_what_an_equals_sign_joins(case):
    assert case.values(log("step={n} loss={v} time: 3"), format="key_value") == {"loss": VALUES}


def test_a_large_log_is_read_by_the_words_of_its_start_and_end(case):
    noise = "worker 3 waited 51 us for its queue\n" * 80_000
    found = case.values(log("step {n} loss {v}\n" + noise) + "Test accuracy: 97\n")
    assert found == {"loss": VALUES, "test_accuracy": [97]}


@settings(max_examples=60)
@given(
    names=st.lists(
        st.sampled_from(["loss", "grad_norm", "train/acc", "top1", "lr"]), min_size=1, unique=True
    ),
    sign=st.sampled_from([": ", ":", " ", "=", " = "]),
    joint=st.sampled_from([", ", " | ", " - ", " ", "\t", "; "]),
    unit=st.sampled_from(["", "%", "ms"]),
    prefix=st.sampled_from(["", "[2026-01-02 03:04:05,123] [INFO] ", "INFO:train:", "03:04:05 run.py:7] "]),
    values=st.lists(st.floats(width=32), min_size=2, max_size=30),
    data=st.data(),
)
def test_any_mix_of_spellings(shared_case, names, sign, joint, unit, prefix, values, data):
    pairs = [f"{name}{sign}{{v}}{unit}" for name in names]
    pairs.insert(data.draw(st.integers(0, len(pairs))), f"step{sign}{{n}}")
    found = shared_case.read(log(prefix + joint.join(pairs), [1.5, *values]))
    assert {name: (s["steps"], repr(s["values"])) for name, s in found.items()} == {
        name.replace("/", "_"): ([*range(1, len(values) + 2)], repr([1.5, *values])) for name in names
    }
