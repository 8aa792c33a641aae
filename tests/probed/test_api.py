"""`traingate.audit` and `traingate.compare`, as a user's test calls them."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import traingate

DEMO = Path(__file__).parents[2] / "examples/audit/train.py"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The test's own, and that of temporary files."""
    own, temporary = tmp_path / "own", tmp_path / "temporary"
    for folder in (own, temporary):
        folder.mkdir()
    monkeypatch.chdir(own)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    return own, temporary


@pytest.mark.torch
def test_a_failed_audit_reads_as_in_the_terminal(folders, trainer_python, capsys):
    result = traingate.audit([trainer_python, DEMO], ranks=2, steps=3)
    with pytest.raises(AssertionError, match=r"FAIL  update 1, reduction: .*temperature"):
        assert result
    assert str(result) in capsys.readouterr().out
    assert (result.verdict, result.findings[0]["tensors"][0]) == ("fail", "temperature")
    assert result.report.is_file() and list(folders[0].iterdir()) == []


@pytest.mark.torch
def test_a_comparison_that_passes_leaves_nothing(folders, trainer_python):
    shutil.copy(DEMO, "train.py")
    command = [trainer_python, "train.py"]
    result = traingate.compare(command, [trainer_python, "-u", "train.py"], steps=2)
    assert result and result.findings == [] and result.report is None
    assert [path.name for folder in folders for path in folder.iterdir()] == ["train.py"]


def test_a_crash_is_false_and_bad_usage_raises(folders):
    with pytest.raises(ValueError, match="unknown flag --stepz; did you mean '--steps'"):
        traingate.audit([sys.executable], stepz=3)
    with pytest.raises(ValueError, match=r"^argument --ranks: should be a whole number"):
        traingate.audit([sys.executable], ranks=0)
    assert list(folders[1].iterdir()) == []
    result = traingate.audit([sys.executable, "-c", "raise KeyError('no data')"], ranks=1)
    assert not result and result.verdict == "error" and "no data" in str(result)
