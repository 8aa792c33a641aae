"""Whatever a log loses or spells oddly reaches the checks as right data, or as a problem."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.records.arrays import rounding

NAN = math.nan


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        (r"loss: (?P<value>\S+)", "loss:     nan  lr=0.1", NAN),
        (r"loss: (?P<value>\S+)  lr", "loss:   7.5  lr=0.1", 7.5),
        (r"loss: (?P<value>\S+)  lr=[\d.]+$", "loss: 7.5  lr=1e-05", 7.5),
        (r"loss: (?P<value>\S+)  lr=\d+\.\d+", "loss: nan  lr=nan", NAN),
        (r"loss: (?P<value>\d+\.\d+)", "loss: 7  lr=0.1", 7),
        (r"loss: (?P<value>[\d.]+)", "loss: tensor(nan)  lr=0.1", NAN),
        (r"loss: (?P<value>[\d.]+)", "loss: ******  lr=0.1", NAN),
        (r"loss: (?P<value>[\d.]+)", "loss: None  lr=0.1", NAN),
    ],
)
def test_a_line_that_a_pattern_nearly_matches(case, pattern, line, value):
    good = "loss: 0.5  lr=0.1\n"
    found = case.values(f"{good}{line}\n{good}", name="loss", pattern=pattern)
    assert repr(found["loss"]) == repr([0.5, float(value), 0.5])


@pytest.mark.parametrize(
    "pattern",
    [r"step (?P<step>\d+) loss (?P<value>\S+)", r"step (?P<step>\d+) loss (?P<value>[\d.]+) rank 0"],
)
def test_a_long_log_reads_as_its_lines_do(case, pattern):
    lines = [(step, NAN if step == 70 else step / 4 - 9, step % 9 == 0) for step in range(200)]
    text = "".join(f"step {step:3} loss {loss:6} rank {rank:d}\n" for step, loss, rank in lines)
    loss = case.read(text, name="loss", pattern=pattern)["loss"]
    wanted = [line[:2] for line in lines if not (line[2] and "rank" in pattern)]
    assert repr(list(zip(loss["steps"], loss["values"], strict=True))) == repr(wanted)


def test_padded_steps(case):
    text = "".join(f"step={step:3} loss={step:5.1f}\n" for step in (5, 100))
    loss = case.read(text, name="loss", pattern=r"step=(?P<step>\d+) loss=(?P<value>\S+)")["loss"]
    assert loss["steps"] == loss["values"] == [5, 100]


@pytest.mark.parametrize("other", ["rank 1 loss 9", "rank 0 loss curve saved", "rank 0 loss"])
def test_lines_that_a_pattern_leaves_out_on_purpose(case, other):
    found = case.read(f"rank 0 loss 0.5\n{other}\n", name="loss", pattern=r"rank 0 loss (?P<value>[\d.]+)")
    assert (found["loss"]["values"], found["loss"]["problem"]) == ([0.5], "")


@given(cut=st.integers(2, 30), steps=st.sampled_from([3, 300]))
@pytest.mark.parametrize("source", [{}, {"name": "acc", "pattern": r"acc=(?P<value>\S+)"}])
def test_a_last_line_cut_anywhere_after_its_first_word(shared_case, source, cut, steps):
    text = "".join(f"step={1000 + step} loss=0.1234 acc=0.5678\n" for step in range(steps))
    assert shared_case.read(text[:-cut], **source)["acc"]["problem"]


def test_a_record_garbled_in_the_middle(case):
    text = '{"step": 1, "loss": 0.5}\n{"step": 2, "loss": Na\n{"step": 3, "loss": 0.5}\n'
    assert "lacks a value" in case.read(text)["loss"]["problem"]


@pytest.mark.parametrize("hole", ["\0" * 16, "step=2 lo" + "\0" * 4096, "step=2 loss=0." + "\0" * 9])
def test_holes(case, hole):
    assert "NUL" in case.problem(f"step=1 loss=0.5\n{hole}step=3 loss=0.5\n")


def test_a_name_padded_with_nul_is_no_hole(case):
    assert case.values("on node01" + "\0" * 250 + "\nstep=1 loss=0.5\n") == {"loss": [0.5]}


@pytest.mark.parametrize("glob", ["worker{rank}.txt", "*.txt"])
@pytest.mark.parametrize("content", ["", "starting\n"])
def test_one_rank_s_file_without_a_value(case, glob, content):
    case.write("worker0.txt", "rate: 24.5\n")
    case.write("worker1.txt", content)
    case.write("errors.txt", "")
    source = {"name": "rate", "file": glob, "pattern": r"rate: (?P<value>\S+)"}
    (problem,) = case.extract(source)["problems"]
    assert "worker1.txt: holds no value" in problem
    assert case.series(source | {"expect": {"ranks": 1}})


@pytest.mark.parametrize(
    ("old", "new"), [("step=1 loss=9\n", "step=1 loss=1\n"), ("title\nstep;loss\n1;9\n", "1;1\n")]
)
def test_only_what_this_run_appended_counts(case, monkeypatch, old, new):
    monkeypatch.setattr("traingate.extract.inputs.inherited_bytes", lambda *_: len(old))
    assert case.values(old + new) == {"loss": [1]}
    assert "appended" in case.extract({"file": "train.log"})["warnings"][0]


@pytest.mark.parametrize(
    ("spelling", "units"),
    [("{:.4g}", [0.01, 0.001, 0.0001]), ("{:.3f}", [0.001] * 3), ("{:.2e}", [0.1, 0.01, 0.001])],
)
def test_the_rounding_of_each_value(case, spelling, units):
    loss = case.read("".join(f"loss={spelling.format(value)}\n" for value in (11.261, 8.4321, 0.71234)))[
        "loss"
    ]
    assert rounding(loss["values"], loss["resolution"], loss["digits"]) == pytest.approx(units)


@pytest.mark.parametrize(
    "ending",
    [
        "step=10 accuracy=9\nstep=11 test_accuracy=9\n",
        "step=10 val_loss=9\nstep=11 val_loss=8\n",
        "".join(f"Testing: {n}%|# | {n}/99 [00:01<00:09, 9.5it/s]\n" for n in range(99)),
    ],
)
def test_summaries_after_the_last_step_stop_nothing(case, ending):
    found = case.read("".join(f"step={step} loss=1\n" for step in range(10)) + ending)
    assert not any(series["problem"] for series in found.values())


def test_output_without_metrics_leaves_a_hint(case):
    assert "(?P<value>" in case.extract({}, logs={0: "<1> 0.5\n<2> 0.25\n"})["hint"]


def test_a_detected_format_yields_to_a_pattern(case):
    pattern = {"name": "loss", "pattern": r"exact loss (?P<value>\S+)"}
    (loss,) = [
        s
        for s in case.series({}, pattern, logs={0: "step 1 loss 9\nexact loss 1\n"})
        if s["metric"] == "loss"
    ]
    assert (loss["values"], loss["problem"]) == ([1], "")
