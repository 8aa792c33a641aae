import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.commands import main
from traingate.stats.changes import find_changes

NOISE = np.random.default_rng(3).normal(size=(300, 52))


def places(values):
    return [shift.index for shift in find_changes(np.array([values], dtype=float))[0]]


def test_noise_and_outliers_are_rarely_a_change():
    spiked = NOISE.copy()
    spiked[:, 20] += 30
    assert np.mean([bool(shifts) for shifts in find_changes(spiked)]) < 0.04


def test_a_recent_step_is_found_and_a_weak_one_is_a_suspect():
    found = find_changes(NOISE + 2.5 * (np.arange(52) >= 49))
    recent = [shifts[-1] for shifts in found if shifts and shifts[-1].index >= 47]
    assert len(recent) > 0.8 * len(found)
    assert np.mean([shift.suspect for shift in recent]) > 0.6


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([0] * 20, []),
        ([0.1] * 20, []),
        ([1] * 3 + [2] * 3, [3]),
        ([0.3] * 9 + [0.7] * 9 + [0.3] * 9, [9, 18]),
        ([1] * 9 + [9] + [1] * 9, []),
        ([1, np.nan, 1, 1, 1, np.inf, 2, 2, 2], [6]),
        ([1e308] * 5 + [-1e308] * 5, [5]),
    ],
)
def test_exact_series(values, expected):
    assert places(values) == expected


@given(st.integers(0, 299), st.sampled_from([-1e9, -1, 1e-9, 1e200]), st.sampled_from([0, 1e4]))
def test_units_do_not_matter(row, scale, offset):
    values = NOISE[row] + 4 * (np.arange(52) >= 30)
    assert places((values + offset) * scale) == places(values)


def changes(tmp_path, capsys, text, *flags):
    (tmp_path / "h.csv").write_text(text)
    status = main(["changes", str(tmp_path / "h.csv"), *flags])
    return status, *capsys.readouterr()


def test_the_command(tmp_path, capsys):
    rows = "".join(f"r{n};abc;{'1,5' if n < 6 else '2,5'};7;\n" for n in range(12))
    text = f"Weekly\n\nbuild;commit;time;flat;empty\n{rows}"
    assert json.loads(changes(tmp_path, capsys, text, "--json")[1]) == {
        "time": [{"index": 6, "build": "r6", "before": 1.5, "after": 2.5, "suspect": False}],
        "flat": [],
        "empty": [],
    }
    assert changes(tmp_path, capsys, text)[1].splitlines() == [
        "time: 1.5 to 2.5 at build r6",
        "flat: no change",
        "empty: too few values to tell",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("build,t\n1,1\n2,oops\n3,1\n", "h.csv:3: column 't': 'oops' is not a number"),
        ("build,t,t\n1,1,2\n", "the column 't' is repeated"),
        ("build\n1\n2\n", "then columns of numbers"),
        ("build,t\n", "then columns of numbers"),
        pytest.param("build,t\n" + "1,1\n" * 20_001, "the limit is 20,000", id="long"),
    ],
)
def test_bad_tables(tmp_path, capsys, text, message):
    status, _, error = changes(tmp_path, capsys, text)
    assert status == 2
    assert message in error


@pytest.mark.parametrize("name", ["2026-01-{:02}", "{}"])
def test_newest_first_is_refused(tmp_path, capsys, name):
    (tmp_path / "h.csv").write_text("build,t\n" + "".join(f"{name.format(n)},1\n" for n in range(12, 0, -1)))
    assert main(["changes", str(tmp_path / "h.csv")]) == 2
    assert "put the oldest first" in capsys.readouterr().err


def test_a_columns_name_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "h.csv").write_text('build,"t\x1b[2J\nx"\na,1\n')
    assert main(["changes", str(tmp_path / "h.csv")]) == 0
    assert capsys.readouterr().out == "t x: too few values to tell\n"


def test_a_change_that_is_two_builds_old_names_its_own_build():
    (shift,) = find_changes(np.array([[*5 + NOISE[0, :20] / 100, 7.0, 7.01]]))[0]
    assert shift.index == 20
