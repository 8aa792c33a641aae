import math
import random
from itertools import product

import pytest

from checking import case, check, series
from traingate.checks.expected_table import RowIndex, lookup
from traingate.errors import UserError


@pytest.fixture
def against(tmp_path):
    def judge(text, *found, params=None, **options):
        name = f"{len(list(tmp_path.iterdir()))}.csv"
        (tmp_path / name).write_bytes(text.encode())
        return check("expected", case(*found, params=params), suite_dir=tmp_path, table=name, **options)

    return judge


@pytest.mark.parametrize(
    ("better", "verdicts"),
    {"lower": "pass pass fail", "higher": "fail pass pass", "neither": "fail pass fail"}.items(),
)
def test_a_value_has_a_direction(better, verdicts):
    outcomes = [
        check("expected", case(series([v])), value=100, better=better, rel_tol=0.05) for v in (94, 105, 106)
    ]
    assert [outcome.verdict for outcome in outcomes] == verdicts.split()


def test_zero_is_a_value():
    assert check("expected", case(series([0])), value=0).verdict == "pass"
    assert check("expected", case(series([0.1])), value=0, rel_tol=0.5).verdict == "fail"


def test_every_rank_counts_and_accept_gets_the_worst():
    outcome = check("expected", case(series([1]), series([3], rank=1)), value=2, better="lower")
    assert (outcome.verdict, outcome.details["measured"]) == ("fail", {"": 3})
    assert check("expected", case(series([1]), series([math.nan], rank=1)), value=2).details == {}


def test_a_ceiling_can_hold_for_each_epoch():
    epochs = case(series({0: 9, 1: 1}))
    assert check("expected", epochs, value=2, better="lower").verdict == "pass"
    assert check("expected", epochs, value=2, better="lower", reduce="each").first_step == 0
    assert check("expected", epochs, value=2, better="lower", reduce="each", warmup=1).verdict == "pass"


TABLE = "site,compiler,procs,x\n,,,1\ncatalyst,,,2\ncatalyst,gcc,2,3\nray,gcc,4,4\ncatalyst,gcc,8,5\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(";3", ";3,0"),
        "Expected values\n\n" + TABLE.upper().replace(",2,", ",2.0,") + "\n,,,\n",
    ],
)
def test_the_most_specific_row_wins_however_the_table_was_saved(against, text):
    for variant, procs, value in [("gcc", 2, 3), ("gcc", 4, 2), ("clang", 2, 2)]:
        params = {"variant": variant, "procs": procs}
        assert against(text, series([value]), params=params).verdict == "pass"
        assert against(text, series([value + 1]), params=params).verdict == "fail"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("site,x\nray,1\n", "no expected x for site=catalyst"),
        ("tier,x\nquick,1\n", "no expected x for tier=weekly"),
        ("compiler,x\ngcc,1\n", "no expected x"),
        ("site,x,y\ncatalyst,,1\n", "no expected x"),
        ("site,xx\ncatalyst,1\n", "did you mean 'xx'"),
        ("x,x\n1,1\n", "several"),
        ("site,x\n,1\ncatalyst.,5\n", "'catalyst.' is not quite 'catalyst'"),
        ("site,x\n,1\n\uff43atalyst,5\n", "is not quite 'catalyst'"),
        ("sight,x\ncatalyst,1\nray,1\n", "did you mean 'site'"),
        ("step,x\n,1\n1,1\n", ":3: an earlier row fits"),
        ("step,x\n1,1\n1,1\n", ":3: an earlier row fits"),
        ("site,x\ncatalyst,nan\n", ":2: 'nan' is not a finite number"),
    ],
)
def test_a_missing_or_doubtful_value_is_an_error(against, text, words):
    outcome = against(text, series([1]))
    assert outcome.verdict == "error"
    assert words in outcome.message
    assert outcome.details["measured"] == {"": 1}


def test_a_missing_table_points_to_accept(tmp_path):
    outcome = check("expected", case(series([1])), suite_dir=tmp_path, table="none.csv")
    assert outcome.verdict == "error"
    assert "traingate accept" in outcome.message


def test_rows_by_name(against):
    text = "Model_name,  y,  x\nalexnet,  1,  50.0\nlenet,  2,  98.5\n"
    assert against(text, series([98.5]), row="lenet", better="higher").verdict == "pass"
    assert against(text, series([98.4]), row="lenet", better="higher").verdict == "fail"
    assert against(text, series([98.5]), row="resnet").verdict == "error"
    assert against(text, series([2]), row="lenet", column="y").verdict == "pass"


def test_a_curve_needs_every_epoch(against):
    text = "Epoch_number, x\n0, 2\n1, 1\n"
    assert against(text, series({0: 2, 1: 1})).verdict == "pass"
    outcome = against(text, series({0: 3, 1: 1}))
    assert (outcome.verdict, outcome.first_step, outcome.details["measured"]) == ("fail", 0, {"0": 3, "1": 1})
    assert against(text, series({0: 2})).verdict == "error"
    assert against(text, series({0: 1}), reduce="mean", better="lower").verdict == "error"
    assert against(text, series({0: 2, 1: 1, 2: 1})).verdict == "error"


def test_keys_are_taken_at_their_word(against):
    assert against("procs,x\nmany,1\n", series([1]), params={"procs": 2}).verdict == "error"
    for compiler, verdict in {"gcc": "pass", "icc": "error"}.items():
        assert against("compiler,x\ngcc,1\n", series([1]), params={"compiler": compiler}).verdict == verdict


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("procs,x\n,1\n2,\n", ":3: no expected x for procs=2; its cell is empty"),
        ("prcs,x\n4,1\n", "did you mean 'procs'"),
        ("site,nprocs,x\ncatalyst,4,1\n,2,5\n", "did you mean 'procs'"),
        ("clustre,x\nray,1\n", "did you mean 'cluster'"),
    ],
)
def test_no_mistake_falls_back_to_a_looser_row(against, text, words):
    outcome = against(text, series([1]), params={"procs": 2})
    assert outcome.verdict == "error"
    assert words in outcome.message


def test_other_columns_are_not_taken_for_keys(against):
    text = "x,time,#size,batch_time,reason\n1,0.5,3,0.25,new site\n"
    assert against(text, series([1]), params={"batch_size": 2, "region": "a"}).verdict == "pass"


def test_a_curve_may_hold_only_some_steps(against):
    def verdict(values, **options):
        return against("step,x\n1,9\n3,7\n", series(values), **options).verdict

    assert verdict({1: 9, 2: 0, 3: 7, 4: 0}, steps="stored") == "pass"
    assert verdict({1: 9, 2: 0, 3: 7, 4: 0}, steps="stored", reduce="mean") == "pass"
    assert verdict({1: 9, 2: 0, 3: 7}) == "error"
    assert verdict({1: 0, 3: 7}, warmup=1) == "pass"
    assert verdict({3: 7}) == verdict({3: 7, 4: 7}, warmup=1) == "error"
    assert verdict({1: 9, 2: 0, 3: 8}, steps="stored") == "fail"
    assert verdict({1: 9, 2: 0}, steps="stored") == verdict({2: 0}, steps="stored") == "error"


GOLDEN = '{"x": {"start_step": 1, "end_step": 3, "step_interval": 1, "values": {"1": 9, "2": "nan", "3": 7}}}'


@pytest.mark.parametrize(
    ("name", "text", "verdicts"),
    [
        ("golden.json", GOLDEN, "pass fail"),
        ("good.log", "step=1 x=9\nstep=3 x=7\n", "pass fail"),
        ("good.txt", "step=1 x=9\nstep=3 x=7\n", "pass fail"),
        ("table.txt", "site,step,x\ncatalyst,1,9\ncatalyst,3,7\nray,1,0\n", "pass fail"),
        ("trainer.csv", "iteration,x\n1,9\n3,7\n", "pass fail"),
        ("extracted.csv", "metric,step,rank,instance,value\nx,1,,,9\ny,1,,,0\nx,3,,,7\n", "pass fail"),
        ("keyed.csv", "site,metric,step,value\nray,x,1,9\nray,x,3,7\n", "error error"),
        ("losses.txt", "1 9.0\n3 7.0\n", "pass fail"),
        ("nan.log", "step=1 x=9\nstep=3 x=nan\n", "error error"),
        ("other.log", "step=1 y=9\nstep=3 y=7\n", "error error"),
        ("empty.log", "", "error error"),
    ],
)
def test_any_file_that_extract_reads_can_be_expected(tmp_path, name, text, verdicts):
    (tmp_path / name).write_text(text)
    runs = (case(series({1: 9, 3: last})) for last in (7, 8))
    assert [
        check("expected", run, suite_dir=tmp_path, table=name).verdict for run in runs
    ] == verdicts.split()


def test_the_column_of_rows_is_no_misspelt_key(against):
    table = "Model_name,x\nlenet,1\nalexnet,2\n"
    assert against(table, series([2]), params={"model": "alexnet"}, row="alexnet").verdict == "pass"


@pytest.mark.parametrize("seed", range(40))
def test_the_index_hides_no_row_that_fits(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    models, rates = (
        ["", "res-net", "Res-Net", "res_net", "vit", "1"],
        ["", "1", "1.0", "1e-3", "0.001", "true"],
    )
    rows = [f"{chance.choice(models)},{chance.choice(rates)},{n}.5\n" for n in range(chance.randint(1, 9))]
    (table := tmp_path / "t.csv").write_text("model,rate,loss\n" + "".join(rows))

    def answer(model, rate):
        try:
            return lookup({"file": str(table), "column": "loss"}, {"model": model, "rate": rate})
        except UserError as error:
            return str(error)

    keys = list(product(["res-net", "VIT", 1, None], [1, 0.001, "1e-3", True]))
    indexed = [answer(*key) for key in keys]
    monkeypatch.setattr(RowIndex, "near", lambda self, wanted: self._rows)
    assert indexed == [answer(*key) for key in keys]
