import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.errors import UserError
from traingate.records.table import read_table

CLEAN = "model,time,accuracy\nlenet,1.5,97.125\nalexnet,1234.5,\n"


def table_of(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").replace(",", "\t"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " ,   "),
        CLEAN.replace("\n", ",\n\n,,\n"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Expected values, by model\nBuild,12\n\n" + CLEAN,
        "Expected values,,\n,measured,measured\n" + CLEAN.replace("lenet", ",(s),%\nlenet"),
        CLEAN.replace("alexnet", "model,time,accuracy\n# a remark\nalexnet"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("97.125", "97.125 %").replace("1.5", "1.5s"),
        "# " + CLEAN,
    ],
)
def test_reads_like_the_clean_file(tmp_path, content):
    table = table_of(tmp_path, content)
    assert table.header == ["model", "time", "accuracy"]
    assert [(row.cells[0], table.number(row, 1), table.number(row, 2)) for row in table.rows] == [
        ("lenet", 1.5, 97.125),
        ("alexnet", 1234.5, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n\nx,"1,234"\n', r"table.csv:3: column 'b': '1,234' could be 1.234 or 1234"),
        ("a;b\nx;1.234\n", r"table.csv:2: .* could be"),
        ("a,b\nx,fast\n", r"table.csv:2: column 'b': 'fast' is not a number"),
        ("a,b\nx,1\ny,2\nz,0,5\n", r"table.csv:4: has 3 cells"),
        ("a,b\nx,0,5\ny,1,5\n", r"table.csv:2: has 3 cells"),
        ('a,b\n"x,1\ny,2\n', r"table.csv:2: a quotation mark is never closed"),
        ("a,b,c\nx,1,2\na,c,b\ny,2,1\n", r"table.csv:3: a second header"),
        ("1,2\n3,4\n", "no header"),
        ("a,b,c\nw,x,y,1\nw,x,z,2\n", "table.csv:2: has 4 cells"),
        ("", "no header"),
    ],
)
def test_refusals_name_the_place(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        table = table_of(tmp_path, content)
        table.number(table.rows[0], 1)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("build,time\n#12,0.5\n#13,0.6\n", ["#12", "0.5"]),
        ("model,time\nlenet,n/a\nalexnet,2\n", ["lenet", "n/a"]),
        ("loss\n0.5\n", ["0.5"]),
        ("# nightly\nloss\n5\n", ["5"]),
        ("Nightly\nloss\nn/a\n5\n", ["n/a"]),
        ("# nightly, by model\nmodel,loss\nlenet,5\n", ["lenet", "5"]),
        ("a,b,c\n1,,\n2,,\n", ["1", "", ""]),
    ],
)
def test_the_first_row_is_not_lost(tmp_path, content, first):
    assert table_of(tmp_path, content).rows[0].cells == first


@given(
    values=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=80),
    style=st.sampled_from(
        [(",", "{:.4f}", ",."), (";", "{:,.2f}", ".,"), ("\t", "{:.6e}", ".,"), (";", "{:,.1f}", " ,")]
    ),
)
def test_metrics_survive_any_locale(shared_case, values, style):
    delimiter, spelling, marks = style
    cells = [spelling.format(value) for value in values]
    rows = [
        f"{step}{delimiter}{cell.translate(str.maketrans(',.', marks))}\n" for step, cell in enumerate(cells)
    ]
    found = shared_case.values(f"Step{delimiter}Loss\n" + "".join(rows), file="m.csv")
    assert found == {"loss": [float(cell.replace(",", "")) for cell in cells]}
