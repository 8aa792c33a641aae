import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from report.summaries import case, check, curve, history, matrix, one_check, suite, summary, trend
from traingate.records.files import write_json
from traingate.report.figures import MOST_FIGURES, Candidate, draw_most_telling
from traingate.report.heatmap import cell_text, heat_map, layer_map
from traingate.report.listing import case_entries
from traingate.report.outcomes import judge_cases
from traingate.report.page import render_report


def cells(grid):
    tables = [cell for panel in grid.panels for _, row in panel.rows for cell in row]
    return tables + [outcome for _, outcome in grid.strip]


@given(st.lists(st.integers(1, 4), max_size=6), st.integers(1, 9))
def test_a_heat_map_holds_every_case_once_under_its_own_labels(sizes, keep_one_in):
    everything = matrix(**{f"a{n}": [f"a{n}v{v}" for v in range(size)] for n, size in enumerate(sizes)})
    made = suite([case(params) for params in everything[::keep_one_in]])
    outcomes = judge_cases(made, "s")
    grid = heat_map(made, list(outcomes.values()))
    assert sorted(cell.case["id"] for cell in cells(grid) if cell) == sorted(outcomes)
    assert len(grid.panels) <= 12
    for panel in grid.panels:
        for label, row in panel.rows:
            for column, cell in zip(grid.columns, row, strict=True):
                values = set(re.findall(r"a\dv\d", f"{panel.title} {label} {column}"))
                assert cell is None or values <= set(cell.case["params"].values())


def test_a_matrix_of_mostly_holes_does_not_grow_as_its_square():
    made = suite([case({"a": n, "b": n}) for n in range(30)])
    assert len(cells(heat_map(made, list(judge_cases(made, "s").values())))) == 30


@pytest.mark.parametrize(("symmetric", "states"), [(False, ["fail", "ok"]), (True, ["fail", "fail"])])
def test_a_reference_is_not_blamed_but_both_sides_of_a_disagreement_are(symmetric, states):
    cases = [case({"n": 2}), case({"n": 1})]
    checks = [check(cases[0], "pass"), check(cases[0], "fail", symmetric=symmetric, cases=["2", "1"])]
    assert [outcome.state for outcome in judge_cases(suite(cases, checks), "s").values()] == states


@pytest.mark.parametrize(
    ("verdict", "used", "text"),
    [
        ("pass", 0, "0%"),
        ("pass", 1e-9, "<1%"),
        ("pass", 1, "100%"),
        ("fail", 1.004, "1.01×"),
        ("fail", 1e30, ">999×"),
    ],
)
def test_a_cell_shows_the_share_of_its_tolerance(verdict, used, text):
    (outcome,) = judge_cases(one_check(verdict, used=used)["suites"][0], "s").values()
    assert cell_text(outcome) == text


def test_7200_failures_fit_in_10_mb_and_none_is_hidden():
    axes = matrix(
        mini_batch_size=range(60), procs_per_model=range(60), model=["partitioned_io", "distributed_io"]
    )
    cases = [case(params, log_tail="<&> é a line of the log\n" * 100) for params in axes]
    checks = [
        check(one, "fail", name=name, message='a "long" message ' * 20, used=3.0)
        for one in cases
        for name in ("parity_loss", "bounds_accuracy")
    ]
    page = render_report(summary(suite(cases, checks)))
    assert len(page.encode()) < 10_000_000
    entries = dict(re.findall(r'<div id="(s0c\d+)">(.*?)</details>', page, re.S))
    assert len(entries) == 7200
    assert all("parity_loss" in entry and "bounds_accuracy" in entry for entry in entries.values())
    assert set(re.findall(r'class="fail" href="#(\w+)"', page)) == set(entries)


def test_room_goes_to_failures_first():
    cases = [case({"n": n}, "crashed" if n == 199 else "ok") for n in range(200)]
    entries, shortened = case_entries([list(judge_cases(suite(cases), "s").values())], room=40_000)
    assert shortened and len(entries) == 200
    assert "last words of 199" in entries["sc199"]
    assert "last words" not in entries["sc198"]


def test_a_failure_that_belongs_to_no_case_is_listed():
    checks = [check(case({"n": n}), "error", cases=[], message=f"problem {n}.") for n in range(150)]
    page = render_report(summary(suite([case()], checks)))
    assert all(f"problem {n}." in page for n in range(150))


def test_a_large_grid_keeps_the_layer_that_went_wrong_first_and_every_excess():
    used = [[0.1] * 101 + [500.0] * 99 for _ in range(300)]
    used[250][2], used[250][0] = 3.0, None
    shown = layer_map({"rows": [f"layer{n}" for n in range(300)], "steps": [*range(1, 201)], "used": used})
    assert (len(shown.rows), len(shown.steps)) == (48, 40)
    assert dict(shown.rows)["layer250"][0] == ("fail u0", "3.0×")


def test_figures_are_bounded_and_the_urgent_come_first():
    suites = [[Candidate(2, lambda: "routine")] for _ in range(50)] + [[Candidate(0, lambda: "urgent")]]
    charts = draw_most_telling(suites)
    assert sum(map(len, charts)) == MOST_FIGURES
    assert charts[-1] == ["urgent"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values", [[None] * 20, [0.0] * 20, [1.7e308, -1.7e308] * 10, [5e-324, None] * 10, [1e3] * 20]
)
def test_awkward_numbers_are_drawn(values):
    cases = [case({"n": n}, ranks=n, values={"run_time": values[0], "wall_seconds": 1.0}) for n in (1, 64)]
    compared = {key: part[:20] for key, part in curve().items()} | {"values": values}
    lines = {"loss": [{"case": one["id"], "steps": list(range(20)), "values": values} for one in cases]}
    made = suite(cases, [check(cases[0], "fail", curve=compared, first_step=3)], lines=lines)
    page = render_report(summary(made, history=history(trends=[trend(values=values)])))
    assert page.count("<figure>") == 4
    assert "first bad step, 3" in page
    assert not re.search(r'(d|x|y|points)="[^"]*(nan|inf)', page)


def test_a_build_with_no_curve_does_not_import_matplotlib(tmp_path):
    build = summary(
        suite([case({"n": n}, ranks=n) for n in (1, 2)]), history=history(trends=[trend(changed=False)])
    )
    write_json(tmp_path / "summary.json", build)
    program = (
        "import json, sys; from traingate.report.page import render_report;"
        "render_report(json.load(open('summary.json'))); print({'matplotlib', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "set()\n"


def test_the_page_tells_the_trainers_software_from_the_gates():
    software = [{"Python": "3.9.1", "package torch": "2.4.0", "package six": "1.16", "GPU": "A100"}] * 2
    page = render_report(summary(suite([case()], software=software)))
    assert "Trained with<dd>Python 3.9.1 · torch 2.4.0 · GPU A100\n" in page
    assert "Judged with<dd>traingate 1.0.0" in page
