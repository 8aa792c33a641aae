import pytest

pytestmark = pytest.mark.frameworks


def test_ddp_passes(frameworks, checks):
    summary = frameworks.run("pytorch", "pytorch/ddp.yaml", verdict="pass")
    passed = checks(summary, "pass")
    assert passed.keys() >= {
        "parity_loss",
        "parity_weights",
        "identical_weights",
        "resume_loss",
        "resume_weights",
    }
    assert "4 tensors compared, identical" in passed["identical_weights"]["message"]


def test_ddp_fails_without_its_all_reduce(frameworks, checks):
    arguments = "--set", "script=with_bug.py", "--only", "procs=2"
    summary = frameworks.run("pytorch", "pytorch/ddp.yaml", *arguments, verdict="fail")
    assert "0.weight differs by up to" in checks(summary, "fail")["identical_weights"]["message"]
