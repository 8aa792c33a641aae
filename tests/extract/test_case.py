import os

import pytest

LOSS = {"name": "loss", "pattern": r"loss (?P<value>\S+)"}


def lines(template, steps):
    return "".join(template.format(step) + "\n" for step in steps)


def stopped(case, text, **source):
    return {name for name, series in case.read(text, **source).items() if series["problem"]}


def with_evaluation(last_step, at):
    return "".join(f"step={n} loss=1\n" + f"step={n} accuracy=9\n" * (n in at) for n in range(last_step + 1))


def test_a_metric_that_stops_is_marked(case):
    text = lines("step={} loss=1 lr=2", range(5)) + "step=5 lr=2\n"
    assert case.read(text)["loss"]["problem"] == "loss stops at step 4, while the log goes on to step 5"
    assert stopped(case, lines("step={} loss=1", range(5)) + lines("step={} skipped=1", (5, 6))) == {"loss"}
    assert stopped(case, with_evaluation(60, (10, 20, 30))) == {"accuracy"}
    assert stopped(case, "step,loss,lr\n1,0.5,1\n2,0.4,1\n3,,1\n") == {"loss"}


def test_a_pattern_sees_the_steps_go_on(case):
    text = lines("step {} loss 1", range(3)) + lines("step {} skipped", range(3, 6))
    assert stopped(case, text, name="loss", pattern=r"step (?P<step>\d+) loss (?P<value>\S+)") == {"loss"}


@pytest.mark.parametrize(
    "text",
    [
        with_evaluation(39, (10, 20, 30)),
        with_evaluation(39, (0,)),
        with_evaluation(31, (1, 2, 4, 8, 16)),
        lines("step={} loss=1", range(100)) + "step=100 accuracy=9\n",
        lines("step={} loss=1", range(100)) + lines("step={} test_loss=1", range(20)),
        lines("step={} loss=1 accuracy=9", (500, 1000)) + "step=1200 loss=1\n",
        "".join(
            lines("step={} loss=1", range(n * 9, n * 9 + 9)) + f"epoch={n} accuracy=9\n" for n in range(3)
        ),
        lines("step={} loss=1", [*range(9), *range(5, 8)]),
    ],
)
def test_a_lower_cadence_or_a_restart_raises_no_alarm(case, text):
    assert stopped(case, text) == set()


def test_rename_scale_and_name(case):
    text = "main/accuracy=0.50 loss=3\nmain/accuracy=0.57\n"
    found = case.read(text, rename={"main/accuracy": "Top1"}, scale={"Top1": 100}, name="Top1")
    assert list(found) == ["Top1"]
    assert (found["Top1"]["values"], found["Top1"]["resolution"]) == ([50, 57], 1)


def test_a_rank_key_wins_over_the_log_and_hooks_are_not_read(case):
    found = case.series({}, logs={0: "loss=1\nrank=3 instance=a loss=2\n", 1: "hello\n", None: "loss=9\n"})
    assert [(s["rank"], s["instance"], s["values"]) for s in found] == [(0, None, [1]), (3, "a", [2])]


def test_a_glob_names_the_rank(case):
    for name in ("2", "10", "2x"):
        case.write(f"run7/worker{name}/out", f"loss {name}\n")
    for glob in ("run*/worker{rank}/out", "**/*{rank}/out"):
        found = case.series(LOSS | {"file": glob})
        assert [(series["rank"], series["values"]) for series in found] == [(2, [2]), (10, [10])]


def test_files_without_a_rank_do_not_hide_one_another(case):
    case.write("a.log", "loss 9\n")
    case.write("b.log", "loss 1\n")
    found = case.series(LOSS | {"file": "*.log"})
    assert [(series["instance"], series["values"]) for series in found] == [("a.log", [9]), ("b.log", [1])]


def test_two_sources_do_not_hide_one_another(case):
    logs = {0: "loss 9\nloss=1\n"}
    (loss,) = case.series(LOSS, {"format": "key_value"}, logs=logs)
    assert "two sources give loss" in loss["problem"]
    (loss,) = case.series(LOSS, LOSS | {"expect": {"steps": 5}}, logs=logs)
    assert (loss["problem"], loss["source"]) == ("", 1)


def test_which_stages_a_source_reads(case):
    case.write("one.log", "loss 1\n")
    case.write("two.log", "loss 2\n")

    def values(**source):
        found = case.extract(LOSS | source, stages=("one", "two"))["stages"]
        return [[series["values"] for series in stage] for stage in found.values()]

    assert values(file="{stage}.log") == [[[1]], [[2]]]
    assert values(file="one.log") == [[], [[1]]]
    assert values(file="one.log", stage="one") == [[[1]], []]


def test_files_that_cannot_be_used(case):
    for name in ("../old.log", "own.log"):
        os.utime(case.write(name, "loss 1\n"), (0, 0))
    os.mkfifo(case.work / "pipe")
    (case.work / "link").symlink_to("../old.log")
    (case.work / "broken").symlink_to("nowhere")
    causes = {
        "../old.log": "stale",
        "own.log": "stale",
        "link": "stale",
        "*.csv": "no file",
        "pipe": "regular",
        "broken": "No such",
    }
    for file, cause in causes.items():
        (problem,) = case.extract(LOSS | {"file": file})["problems"]
        assert cause in problem
