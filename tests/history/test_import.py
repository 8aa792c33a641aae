import pytest

from history.builds import build, judged, moment, past_values, suite
from traingate.archive.importing import read_lines
from traingate.archive.layout import list_builds
from traingate.archive.store import store
from traingate.commands import main
from traingate.errors import UserError

EXPORT = {"metric": "loss", "columns": [{"model": "a"}, {"model": "b", "n": 2}]}
AXES = {"variant": ["gcc", "icc"], "model": ["a", "b"], "n": [1, 2]}


@pytest.fixture
def archive(traingate, monkeypatch):
    monkeypatch.chdir(traingate.folder)
    traingate.write("sites/local.yaml", "variants: {gcc: {executable: absent}, icc: {executable: absent}}")
    command = ["{{ executable }}", "{{ model }}", "{{ n }}"]
    traingate.write(
        "s.yaml",
        str({"matrix": {"model": ["a", "b"], "n": [1, 2]}, "run": {"command": command}, "export": EXPORT}),
    )
    for variant, base in (("gcc", 90), ("icc", 50)):
        traingate.write(
            f"old/{variant}/s.txt", "".join(f"{n}, {base}.000000, {base + n}.5\n" for n in range(8, 12))
        )
    return traingate.folder / "archive"


def test_imported_lines_begin_the_trends_and_the_history(archive, capsys):
    for variant in ("gcc", "icc", "gcc"):
        assert main(["import", f"old/{variant}/s.txt", "s.yaml"]) == 0
    assert [line[:12] for line in capsys.readouterr().out.splitlines()] == ["Added 4 of 4"] * 2 + [
        "Added 0 of 4"
    ]
    assert len(list_builds(archive)) == 4

    last = judged(
        archive, build(0, suite(axes=AXES, value=lambda p: 90.0 + p["n"], settings={"export": EXPORT}))
    )
    trend = last["history"]["trends"][0]
    assert (trend["metric"], trend["params"]) == ("lowest loss", {"variant": "gcc", "model": "a"})
    assert (trend["builds"], trend["values"]) == (["8", "9", "10", "11", "b0"], [90, 90, 90, 90, 91])
    assert last["history"]["problems"] == []

    settings = {"checks": [{"kind": "history", "metric": "loss"}]}
    past = past_values(archive, moment(0), "s", axes=AXES, settings=settings)
    assert past("c", "loss", {"variant": "icc", "model": "b", "n": 2}) == [58.5, 59.5, 60.5, 61.5]
    assert past("c", "loss", {"variant": "icc", "model": "a", "n": 1}) == []  # a minimum of two cases


def test_an_exported_line_is_not_imported_again(archive, capsys):
    store(archive, build(0, ci=dict.fromkeys(("system", "build", "number", "plan", "commit", "link"), "11")))
    main(["import", "old/gcc/s.txt", "s.yaml"])
    assert capsys.readouterr().out.startswith("Added 3 of 4")


def test_an_unknown_compiler_is_refused(archive, capsys):
    assert main(["import", "old/gcc/s.txt", "s.yaml", "--variant", "gc"]) == 2
    assert "did you mean 'gcc'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        b"7, 1.500000, 2.000000\n",
        b"7, 9, 9\n\0\0\0\n7, 1.5, 2",
        "build;a;b\r\n\r\n7;1,5;2;\r\n".encode("utf-8-sig"),
        b'"7"\t"1.5"\t"2"\n',
    ],
)
def test_lines_as_they_are_saved(tmp_path, content):
    (tmp_path / "s.txt").write_bytes(content)
    assert read_lines(tmp_path / "s.txt", 2) == {7: [1.5, 2]}


@pytest.mark.parametrize("line", ["8, 1.5", "8, 1.5, 2, 3", "8, x, 2", "x, 1, 2"])
def test_a_broken_line_is_named(tmp_path, line):
    (tmp_path / "s.txt").write_text(f"7, 1, 2\n{line}\n")
    with pytest.raises(UserError, match=r"s\.txt:2: should be a build number and 2 values"):
        read_lines(tmp_path / "s.txt", 2)
