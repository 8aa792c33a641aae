import json
import math

import pytest

from traingate.extract.listing import series_text
from traingate.records.arrays import make_series
from traingate.records.series_file import read_series, write_series

# As release 1.0 wrote it.
FORMAT_1 = """{"format": 1, "cases": {"a": {"key": "k", "metrics": {"stages": {"main": [{"metric": "loss",
"source": 0, "rank": 0, "instance": null, "steps": [1, null], "values": [0.5, NaN], "resolution": 0.1,
"problem": ""}]}, "problems": []}}}}"""


def text_of(cases):
    return json.dumps(cases, default=lambda array: array.tolist(), sort_keys=True)


@pytest.fixture
def cases():
    loss = make_series("loss", [0.5, math.nan], [1, None]) | {"source": 0, "rank": 0, "resolution": 0.1}
    return {"a": {"key": "k", "metrics": {"stages": {"main": [loss]}, "problems": []}}}


def test_both_formats_give_the_same(tmp_path, cases):
    (old := tmp_path / "old.json").write_text(FORMAT_1)
    write_series(tmp_path / "new.json", cases)
    assert text_of(read_series(old)) == text_of(read_series(tmp_path / "new.json")) == text_of(cases)


def test_no_damage_gives_other_values(tmp_path, cases):
    write_series(path := tmp_path / "metrics.bin", cases)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert read_series(path) == {}


def test_lines_of_csv():
    series = make_series("=a%", [0.5, math.inf], [1, None]) | {"instance": "x,y"}
    assert "".join(series_text(series, "s,", ",5%")) == """s,'=a%,1,,"x,y",0.5,5%\ns,'=a%,,,"x,y",inf,5%\n"""
