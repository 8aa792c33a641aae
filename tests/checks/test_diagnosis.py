import itertools

from hypothesis import given
from hypothesis import strategies as st

from traingate.checks.diagnosis import diagnose

AXES = {"batch": [60, 64, 50], "procs": [4, 1, 2, 3, 5], "model": ["a", "b"]}


def diagnosed(fails, derive=lambda **_: {}, crashes=lambda **_: False):
    cases, checks = [], []
    for number, cell in enumerate(itertools.product(*AXES.values())):
        params = dict(zip(AXES, cell, strict=True))
        status = "crashed" if crashes(**params) else "ok"
        cases.append(
            {"id": number, "params": params, "derived": derive(**params), "ranks": 1, "status": status}
        )
        verdict = "error" if status != "ok" else "fail" if fails(**params) else "pass"
        checks.append({"name": "x", "params": params, "cases": [number], "verdict": verdict})
        checks.append({**checks[-1], "name": "other", "verdict": "pass" if status == "ok" else "error"})
    return diagnose(AXES, cases, checks)


def test_one_axis_in_matrix_order():
    assert diagnosed(lambda procs, **_: procs > 2) == (
        {"procs": [4, 3, 5]},
        "all 18 failures have procs 4, 3 or 5",
    )


def test_none_where_there_is_none():
    assert diagnosed(lambda **_: True) == diagnosed(lambda **_: False) == (None, "")
    assert (
        diagnosed(lambda batch, procs, model: (batch + procs + len(model * procs)) % 4 == ord(model) % 2 * 2)[
            0
        ]
        is None
    )


def test_crashes_have_a_pattern_and_do_not_blur_that_of_failures():
    assert diagnosed(lambda **_: False, crashes=lambda procs, **_: procs == 5)[0] == {"procs": [5]}
    mixed = diagnosed(lambda model, **_: model == "b", crashes=lambda procs, batch, **_: procs * batch == 60)
    assert mixed[0] == {"model": ["b"]}


def test_derived_values_explain_what_axes_cannot():
    def uneven(batch, procs, **_):
        return batch % procs != 0

    pattern, words = diagnosed(uneven, derive=lambda **cell: {"uneven": uneven(**cell), "label": str(cell)})
    assert pattern == {"uneven": [True]}
    assert diagnosed(uneven) == (None, "in all 8 failures alone, batch does not divide by procs")
    assert "uneven true" in words


def test_a_remainder_that_fits_by_chance_is_no_pattern():
    def numbers(procs, **_):
        return {"epoch_steps": 20, "num_ranks": procs}

    assert diagnosed(lambda **_: False, numbers, lambda procs, **_: procs == 3) == (
        {"procs": [3]},
        "all 6 broken cases have procs 3",
    )
    assert "divide" not in diagnosed(lambda procs, batch, **_: (procs, batch) == (3, 64), numbers)[1]


def test_a_derived_number_is_told_only_in_words():
    def score(batch, procs, **_):
        return 80 if (batch == 60) == (procs > 2) else 97

    pattern, words = diagnosed(
        lambda **cell: score(**cell) < 95, derive=lambda **cell: {"score": score(**cell)}
    )
    assert (pattern, words) == (None, "all 14 failures have score 80")


@given(
    st.fixed_dictionaries(
        {axis: st.sets(st.sampled_from(values), min_size=1) for axis, values in AXES.items()}
    )
)
def test_any_box_of_failures_is_found_with_the_fewest_axes(box):
    pattern, _ = diagnosed(lambda **cell: all(cell[axis] in box[axis] for axis in box))
    proper = {
        axis: [v for v in AXES[axis] if v in box[axis]] for axis in box if len(box[axis]) < len(AXES[axis])
    }
    assert pattern == (proper or None)
