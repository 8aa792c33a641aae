import pytest

from traingate.checks.hints import add_hints

KINDS = {"identical": "identical", "resume": "resume"}
FIRST_LOSS = "rows, initial weights, dropout or loss weighting"


def case(name, status="ok", **values):
    return {"id": name, "status": status, "ranks": 2, "params": {}, "derived": values}


def check(name, step="pass", on="a", curve=None):
    """`step` is the first bad one, None for a failure without one, or another verdict."""
    result = {
        "name": name,
        "kind": KINDS.get(name.split("_")[0], "parity"),
        "metric": None,
        "verdict": step if isinstance(step, str) else "fail",
        "first_step": None if isinstance(step, str) else step,
        "cases": [on],
    }
    if name == "resume_loss" and not curve:
        curve = [14, 15], [1, 2], [1, 1]
    if curve:
        result["curve"] = dict(zip(("steps", "values", "reference"), curve, strict=True))
    return result


def suite(checks, *cases, file="a.yaml"):
    return {
        "file": file,
        "checks": checks,
        "cases": list(cases) or [case("a", epoch_steps=10, resume_step=13)],
    }


def causes(*suites):
    add_hints(list(suites))
    return [check.get("hint", "").partition(":")[0] for suite in suites for check in suite["checks"]]


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ([check("loss", 1), check("grad_norm", 1)], FIRST_LOSS),
        ([check("loss", 1), check("grad_norm")], "logging"),
        ([check("loss", 1), check("identical", 1)], "initial weights"),
        ([check("loss", 2), check("grad_norm", 1), check("identical", 1)], "synchronisation"),
        ([check("loss", 2), check("grad_norm", 2), check("identical", 1)], "unequal updates"),
        ([check("grad_norm", 1, curve=([1], [1.0], [3.0])), check("loss")], "gradient scale"),
        (
            [check("grad_norm", 1, curve=([1], [1.0], [1.7])), check("loss", 2)],
            "gradient reduction or clipping",
        ),
        ([check("loss", 11)], "shuffling"),
        ([check("loss", 10)], "last batch"),
        ([check("loss", 10, curve=([0, 10], [2, 2], [2, 1]))], "shuffling"),  # a log that counts from 0
        ([check("loss", 3, curve=([1, 3], [2, 1.0001], [2, 1]))], "precision"),
        ([check("loss", 3, curve=([1, 3], [2, None], [2, 1]))], "weight update"),
        ([check("loss", 17)], "late change"),
        ([check("resume_loss", 14)], "data position or weights"),
        ([check("resume_loss", 15)], "optimizer or scheduler state"),
        ([check("resume_loss", 21)], "shuffle state"),
        ([check("resume_loss", 15), check("identical", 14)], "restored state"),
        ([check("test_accuracy", None), check("loss")], "evaluation"),
        ([check("test_accuracy", None)], ""),  # nothing says that training was right
        ([check("memory_growth", None)], "memory leak"),
        ([check("step_time", None), check("loss", 1)], "slow steps"),
        ([check("loss"), check("grad_norm", 1)], ""),  # a passed check gets none
        ([check("loss", "error")], ""),
    ],
)
def test_the_first_check_gets_this_hint(checks, cause):
    assert causes(suite(checks))[0] == cause


@pytest.mark.parametrize(
    ("name", "plain", "special", "cause"),
    [("accumulation", 1, 4, "accumulation"), ("uneven_shards", False, True, "uneven shards")],
)
def test_a_condition_is_blamed_only_if_a_case_without_it_passes(name, plain, special, cause):
    cases = case("a", **{name: special}), case("b", **{name: plain})
    assert causes(suite([check("loss", 1), check("loss", on="b")], *cases))[0] == cause
    assert causes(suite([check("loss", 1), check("loss", 1, on="b")], *cases))[0] == FIRST_LOSS
    assert causes(suite([check("loss", 1)], cases[0]))[0] == FIRST_LOSS


def test_a_mean_of_means_is_not_blamed_on_the_data():
    cases = case("a", accumulation=4) | {"ranks": 1}, case("b", accumulation=1), case("c", accumulation=4)
    assert causes(suite([check("loss", 1, on=name) for name in "abc"], *cases)) == ["splitting the batch"] * 3


def test_uneven_shards_are_worked_out_from_a_batch_axis():
    cases = case("a", mini_batch_size=75, procs_per_model=2), case("b", mini_batch_size=50, procs_per_model=2)
    assert causes(suite([check("loss", 2), check("loss", on="b")], *cases))[0] == "uneven shards"


def test_one_rank_that_passes_does_not_point_to_uneven_shards():
    cases = case("a", uneven_shards=True), case("b", uneven_shards=False) | {"ranks": 1}
    assert causes(suite([check("loss", 11), check("loss", on="b")], *cases))[0] == "late change"


def test_a_timeout_of_several_ranks_suggests_a_hang():
    assert causes(suite([check("loss", "error")], case("a", "timeout"))) == ["hang"]


def test_any_resume_check_finds_its_start_in_its_curve():
    resumed = check("resume_loss", 42, curve=([41, 42], [1, 2], [1, 1]))
    assert causes(suite([resumed], case("a"))) == ["optimizer or scheduler state"]


def test_only_suites_of_one_file_explain_each_other():
    repeat, resume = suite([check("repeat_loss", 4)]), suite([check("resume_loss", 14)])
    other = suite([check("resume_loss", 14)], file="b.yaml")
    assert causes(repeat, resume, other) == ["nondeterminism", "nondeterminism", "data position or weights"]
