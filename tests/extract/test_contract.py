"""What every format must do, tried on the example in its section of the manual."""

import gzip
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from traingate.extract import formats
from traingate.extract.file import read_parts
from traingate.extract.format import find_format
from traingate.extract.part import Part

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs/formats.md").read_text()
SECTIONS = {section.split()[0]: section for section in DOCS.split("\n## ")[1:]}
EXAMPLES = {
    name: example[1]
    for name, text in SECTIONS.items()
    if (example := re.search(r"```text\n(.*?)```", text, re.S))
}
LOGS = [name for name in EXAMPLES if find_format(name)._has("read_line")]
PLUGIN = (ROOT / "examples/plugins/solver.py").read_text()


def by_metric(found):
    return {series["metric"]: (series["steps"], repr(series["values"])) for series in found.values()}


def test_each_file_is_a_format_with_a_section():
    files = {path.stem for path in Path(formats.__file__).parent.glob("[!_]*.py")}
    assert {find_format(name).name for name in files} == set(SECTIONS) == {*EXAMPLES, "tensorboard"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_is_detected_and_gives_its_metrics(case, name):
    promised = re.findall(r"`(\w+)`", re.search(r"Metrics: (.*?)\.\s", SECTIONS[name], re.S)[1])
    found = case.read(gzip.compress(EXAMPLES[name].encode()), file="out.gz")
    assert read_parts([Part(case.work / "out.gz")], None).format == name.replace("key_value", "pairs")
    assert promised and set(promised) <= {series["metric"] for series in found.values()}
    assert not any(series["problem"] for series in found.values())
    assert by_metric(case.read(EXAMPLES[name], format=name)) == by_metric(found)


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("prefix", [" 3: ", "[3] ", "[1,3]<stdout>:", "[default3]:"])
def test_it_survives_the_mess(case, name, prefix):
    lines = [f"{prefix}\x1b[32m{line}\x1b[0m\r\n".encode() for line in EXAMPLES[name].splitlines()]
    messy = case.read(b"\xfd junk\n".join([b"", *lines]), format=name)
    assert by_metric(messy) == by_metric(case.read(EXAMPLES[name], format=name))


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_hole_is_never_passed_over(case, name):
    case.write("log", EXAMPLES[name] + "\0" * 40 + EXAMPLES[name])
    assert case.extract({"file": "log", "format": name})["problems"]


@settings(max_examples=300)
@given(name=st.sampled_from(sorted(EXAMPLES)), detected=st.booleans(), data=st.data())
def test_a_damaged_file_never_raises(shared_case, name, detected, data):
    content = EXAMPLES[name].encode() * data.draw(st.sampled_from([1, 9]))
    junk = st.sampled_from([b"9" * 5000, b"\r", b"\0", b'"', b"[", b"{", b"null", b"1e999", b"\xc2\xb2", b""])
    for _ in range(3):
        at = data.draw(st.integers(0, len(content)))
        rest = content[at + data.draw(st.integers(0, 9)) :]
        content = content[:at] + data.draw(junk | st.binary(max_size=4)) + rest
    shared_case.write("log", content)
    found = shared_case.extract({"file": "log", "format": None if detected else name, "scale": 100})
    assert all(len(series["steps"]) == len(series["values"]) > 0 for series in found["stages"]["main"])


def test_detection_looks_past_a_long_preamble_of_settings(case):
    path = case.write(
        "log", "batch=32 and some words\n" * 300_000 + EXAMPLES["megatron"] + "words\n" * 300_000
    )
    assert read_parts([Part(path)], None).format == "megatron"


def test_the_manual_s_own_format_works_from_a_flag_and_from_the_settings(traingate):
    assert PLUGIN in (ROOT / "docs/extending.md").read_text() and PLUGIN.count("\n") < 30
    traingate.write("solver.py", PLUGIN)
    traingate.write("run.log", "[rank1]:<1> residual ~ 0.5\n")
    done = traingate("extract", "--plugin", "solver.py", "run.log")
    assert done.stdout.endswith("\nresidual,1,1,,0.5\n") and done.stderr.startswith("format: solver")
    traingate.write("config/config.yaml", "plugins: [solver.py]\n")
    assert traingate("extract", "--format", "solver", "run.log").stdout == done.stdout


@pytest.mark.parametrize(
    "method",
    [
        "read_line(self, line):\n        yield {'x': 1 / 0}",
        "read_json(self, document):\n        return [{'x': 1 / 0}]",
        "read_file(self, file):\n        yield {'x': float('one')}",
    ],
)
def test_a_format_that_raises_is_blamed_by_file_and_line(traingate, method):
    traingate.write(
        "own.py", f"from traingate import Format\nclass Own(Format):\n    name = 'own'\n    def {method}\n"
    )
    traingate.write("log", "{}\n")
    done = traingate("extract", "--plugin", "own.py", "--format", "own", "log")
    assert done.returncode == 2 and "own.py:5: " in done.stderr and "Traceback" not in done.stderr
