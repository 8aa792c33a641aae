import gzip
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.extract import pattern
from traingate.extract.part import BLOCK_BYTES
from traingate.extract.scan import candidate_text

LOSS = {"name": "loss", "pattern": r"loss (?P<value>\S+)"}
STEPPED = {"name": "loss", "pattern": r"step (?P<step>\d+) loss (?P<value>\S+)"}
PREFIXES = [
    "{}: ",
    "  {}: ",
    "[{}] ",
    "[1,{}]<stdout>:",
    "[prterun-node-77@1,{}]<stderr>: ",
    "Fri Dec  5 09:25:31 2025[1,{}]<stdout>:",
    "[rank{}]:",
    "[default{}]:",
    "0: [default0]:[rank{}]: ",
]
COLOURS = st.sampled_from(
    ["", "\x1b[31m", "\x1b[38;2;180;60;0m", "\x1b[0m", "\x1b[2K", "\x1b[4A", "\x1b]0;title\x07"]
)
SPELLINGS = ["{!r}", "{:.6f}", "{:+.3e}", "{:.6E}", "{:,.2f}", "{:g}"]
READINGS = st.tuples(
    st.floats(width=32),
    st.sampled_from(SPELLINGS),
    st.sampled_from(["", "%", "s", ",", ";"]),
    st.lists(COLOURS, min_size=3, max_size=3),
    st.sampled_from(["\n", "\r\n", "\r  0%|   | 0/9\n", "\n\udcff noise\n"]),
)


@given(prefix=st.sampled_from(PREFIXES), rank=st.integers(0, 999), readings=st.lists(READINGS, min_size=1))
@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("{0}step {step} {1}loss {number}{2}", STEPPED),
        ("{0}step={step} {1}loss={2}{number}", {"format": "key_value"}),
        (" iteration {step}/ 99 | {0}loss: {1}{number}{2} |", {"format": "megatron"}),
    ],
)
def test_values_survive_any_mix(shared_case, line, source, prefix, rank, readings):
    text, wanted = "", []
    for step, (value, spelling, suffix, colours, ending) in enumerate(readings):
        number = spelling.format(value)
        wanted.append(float(number.replace(",", "")))
        text += prefix.format(rank) + line.format(*colours, step=step, number=number + suffix) + ending
    loss = shared_case.read(text.encode(errors="surrogateescape"), **source)["loss", rank, None]
    assert (loss["steps"], repr(loss["values"]), loss["problem"]) == ([*range(len(wanted))], repr(wanted), "")


@given(
    lines=st.lists(
        st.sampled_from([b"loss 1\n", b"acc 2\n", b"\0\n", b"x" * 40_000 + b"\n", b"lo", b"ss\n"])
    ),
    size=st.sampled_from([1000, 40_003, BLOCK_BYTES]),
)
def test_the_search_finds_the_same_lines_wherever_blocks_end(lines, size):
    content = b"".join(lines)
    blocks = [content[at : at + size] for at in range(0, len(content), size)]
    wanted = [line for line in content.decode().splitlines(keepends=True) if "loss" in line or "acc" in line]
    tail = content.decode().rpartition("\n")[2]  # a last line with no ending always comes
    assert "".join(candidate_text(blocks, ("loss", "acc"))).removesuffix(tail) == "".join(
        wanted
    ).removesuffix(tail)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("97.", 97),
        ("−0.5", -0.5),
        ("1.5D-03", 0.0015),
        ("[0.5]", 0.5),
        ("tensor(0.5,", 0.5),
        ("1.#INF", math.inf),
    ],
)
def test_spellings(case, text, value):
    assert case.values(f"loss {text}\n", **LOSS) == {"loss": [value]}


@pytest.mark.parametrize(
    "text", ["oops", "None", "info", "512B", "0,5", "1.2.3", "1e-", "12:30", "0x1F", "3/4"]
)
@pytest.mark.parametrize(("line", "source"), [("loss {}\n", LOSS), ("loss={}\n", {"format": "key_value"})])
def test_a_last_value_that_is_no_number_never_leaves_the_one_before(case, text, line, source):
    loss = case.read(line.format(0.5) + line.format(text), **source)["loss"]
    assert math.isnan(loss["values"][-1])
    assert loss["problem"].startswith("loss ") and text in loss["problem"]


def test_prose_before_the_first_number_is_passed_over(case):
    loss = case.read("loss function: softmax\nloss 0.5\n", **LOSS)["loss"]
    assert (loss["values"], loss["problem"]) == ([0.5], "")


def test_a_rank_that_gives_only_text_is_not_overlooked(case):
    found = case.series({"format": "key_value"}, logs={0: "accuracy=97\n", 1: "accuracy=failed\n"})
    assert [bool(series["problem"]) for series in found] == [False, True]


def test_a_group_of_digits_still_sees_exponents_and_nan(case):
    found = case.values("loss 9.5e-05\nloss NaN\n", name="loss", pattern=r"loss (?P<value>[\d.]+)")
    assert repr(found["loss"]) == "[9.5e-05, nan]"


@pytest.mark.parametrize(
    ("text", "status", "values", "trusted"),
    [
        ("loss 97", "ok", [97], True),
        ("loss 0.55\nloss 0.45\nloss 0.4", "ok", [0.55, 0.45, 0.4], True),
        ("loss 0.5123\nloss 0.4123\nloss 0.3", "ok", [0.5123, 0.4123], False),
        ("loss 1.25E+01\nloss 1.2", "ok", [12.5], False),
        ("loss 0.5\nloss 0.", "ok", [0.5], False),
        ("loss 97\nloss 9", "crashed", [97], False),
        ("loss 97\nloss 96 and", "crashed", [97, 96], True),
    ],
)
def test_a_last_line_with_no_ending(case, text, status, values, trusted):
    (loss,) = case.series(LOSS, logs={0: text}, status=status)
    assert (loss["values"], not loss["problem"]) == (values, trusted)


@pytest.mark.parametrize(
    "text", ['{"step": 1, "loss": 0.5}\n{"step": 2, "loss": 0.4', "step,loss,lr\n1,0.5,0.1\n2,0.4"]
)
def test_a_half_written_record(case, text):
    loss = case.read(text)["loss"]
    assert loss["values"] == [0.5] and "half-written" in loss["problem"]


def test_redraws_keep_the_last_drawing_of_each_step(case):
    text = "step 1 loss 9\rstep 1 loss 0.5\rstep 2 loss 0.25\r 50%|## |\n"
    assert case.values(text, **STEPPED) == {"loss": [0.5, 0.25]}


def test_redraws_of_any_total_length(case):
    assert case.values(("\rloss 9" + " " * 1000) * 3000 + "\rloss 0.5\n", **LOSS) == {"loss": [0.5]}


@pytest.mark.parametrize("prefix", ["[{}] ", "[1,{}]<stdout>:", "Fri Dec  5 09:25:31 2025[1,{}]<stdout>:"])
def test_one_rank_breaks_into_the_line_of_another(case, prefix):
    found = case.values(f"{prefix.format(1)}loss 0.15{prefix.format(0)}loss 0.05\n", **LOSS)
    assert found == {("loss", 1, None): [0.15], ("loss", 0, None): [0.05]}


def test_in_a_rank_s_own_log_only_unmistakable_prefixes_count(case):
    found = case.series(LOSS, logs={2: "10: loss 1\n[20] loss 2\n[rank5]:loss 3\n"})
    assert [(series["rank"], series["values"]) for series in found] == [(2, [1, 2]), (5, [3])]


def test_a_pattern_may_claim_what_looks_like_a_prefix(case):
    found = case.read("10: loss 1\n20: loss 2\n", name="loss", pattern=r"(?P<step>\d+): loss (?P<value>\S+)")
    assert found["loss"]["steps"] == [10, 20]


def test_equal_local_ranks_of_two_nodes_stay_apart(case):
    found = case.values("0: [default0]:loss 9\n1: [default0]:loss 1\n", **LOSS)
    assert sorted(found.values()) == [[1], [9]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(case, encoding):
    assert case.values("loss=0.5\r\nloss=0.25\r\n".encode(encoding)) == {"loss": [0.5, 0.25]}


def test_a_cut_gzip_file_is_a_problem(case):
    assert "cut short" in case.problem(gzip.compress(b"loss 0.5\n" * 99)[:-9], **LOSS)


def test_a_long_line_matters_only_if_it_could_hold_a_metric(case):
    long = "x" * 3_000_000
    assert case.values(f"loss 1\n{long}\nloss 2\n", **LOSS) == {"loss": [1, 2]}
    assert "longer than 1 MB" in case.problem(f"loss 1\n{long} loss nan\n", **LOSS)


def test_endless_backtracking_is_a_problem(case, monkeypatch):
    monkeypatch.setattr(pattern, "ALLOWED_SECONDS", 0.1)
    assert "backtracks" in case.problem("a" * 80 + "!\n", name="x", pattern=r"(?P<value>(a|aa)+)$")


def test_deep_json_is_a_problem(case):
    assert "nested too deeply" in case.problem("[" * 100_000, format="json")
