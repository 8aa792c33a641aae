import pytest

from checking import case, check


@pytest.mark.parametrize(
    ("logs", "options", "verdict"),
    [
        (["a\n", "loss=1\n"], {"contains": ["loss=", "^a$"]}, "pass"),
        (["a\n", "b\n"], {"contains": ["a", "loss="]}, "fail"),
        (["a\n", "b\nslow path 3 times"], {"lacks": ["c", r"slow path \d+"]}, "fail"),
        (["a\n", "\x1b[31mslow\x1b[0m path\r\n"], {"lacks": "slow path$"}, "fail"),
        (["a\n", ""], {"lacks": "slow", "contains": "a"}, "pass"),
        (["", ""], {"lacks": "slow"}, "error"),
        (["a\n", None], {"lacks": "slow"}, "error"),
    ],
)
def test_lines_of_any_rank(tmp_path, logs, options, verdict):
    evidence = case(folder=tmp_path)
    for rank, text in enumerate(logs):
        evidence.logs.append({"path": f"{rank}.log", "rank": rank})
        if text is not None:
            (tmp_path / f"{rank}.log").write_text(text)
    assert check("output", evidence, **options).verdict == verdict


def test_a_stage_that_printed_nothing_lacks_nothing_in_its_favour(tmp_path):
    assert "nothing was printed" in check("output", case(folder=tmp_path), lacks="slow").message


def test_the_message_quotes_the_line_of_the_named_stage(run):
    suite = run("""
        run: {stages: {a: {command: [echo, slow path taken]}, b: {command: [echo, fine]}}}
        checks: [{kind: output, lacks: slow, stage: a}, {kind: output, lacks: slow, stage: b}]
    """)
    first, last = suite["checks"]
    assert (first["verdict"], last["verdict"]) == ("fail", "pass")
    assert first["message"].endswith("logs/a.rank0.log has: slow path taken")
