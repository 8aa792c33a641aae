"""What the probe owes a GPU, as far as a CPU can show it."""

import re
import subprocess
from pathlib import Path

import pytest

from traingate.generate.audit import audit_suite

pytestmark = pytest.mark.torch
TRAINERS = Path(__file__).parent / "trainers"
TRAINER = ["python", str(TRAINERS / "on_no_gpu.py")]
META = """import sys, torch
from torch.overrides import TorchFunctionMode
sys.path.insert(0, sys.argv[1])
from traingate_probe.fingerprints import Table
from traingate_probe.rows import tensors_in
class OneDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        assert len({one.device for one in tensors_in([arguments, keywords]) if one.dim()}) < 2, function
        return function(*arguments, **(keywords or {}))
torch.Tensor.is_meta, table = property(lambda _: False), Table()
with OneDevice():
    for shape in [(), (300, 200), (2**21 + 5,), (2**20, 1), (2, 3, 4)]:
        for dtype in (torch.float32, torch.bfloat16, torch.uint8):
            table.add(0, "w", torch.empty(shape, dtype=dtype, device="meta"), torch.ones(1))
print(table.rows[0].device)"""


def test_a_weekly_run_waits_for_the_device_once_an_update(judged, tmp_path):
    """Reads that follow one another, with no forward or backward between them, are one wait."""
    judged({"run": {"command": [*TRAINER, "waits"], "cwd": str(tmp_path), "probe": {}}})
    _, *updates = re.findall(r"(?m)^[fbw]+$", (tmp_path / "main.rank0.log").read_text())
    assert [re.sub("w+", "w", update) for update in updates] == ["fbfbw"] * 7


def test_a_fingerprint_stays_on_its_tensors_device(trainer_python):
    said = subprocess.check_output([trainer_python, "-c", META, TRAINERS.parents[2] / "scripts"], text=True)
    assert said == "meta\n"


@pytest.mark.parametrize(
    ("words", "verdict", "said"),
    [("marked", "pass", ""), ("graph", "pass", ""), ("graph backward", "error", "a CUDA graph")],
)
def test_the_habits_of_gpu_libraries(judged, words, verdict, said):
    first = judged(audit_suite([*TRAINER, *words.split()], 1, 4, []))[0]
    assert first.verdict == verdict and said in first.message, first.message


def test_what_the_first_start_proves_is_said_before_the_next(judged, capsys):
    judged(audit_suite(["python", str(TRAINERS / "small.py"), "change=unreduced"], 2, 3, []))
    found, progress, *_ = capsys.readouterr().out.splitlines()
    assert found.startswith("found in update 1, reduction") and progress == "starting the one-process run"


@pytest.mark.parametrize(
    ("words", "dealt"), [([], "all rows of each update at once"), (["full"], "micro-batch")]
)
def test_ranks_that_hold_nearly_as_many_tokens_pass_in_bfloat16(judged, words, dealt):
    first = judged(audit_suite(["python", str(TRAINERS / "instructed.py"), *words], 2, 8, []))[0]
    assert first.verdict == "pass" and dealt in first.details["scope"]["compared"][1], first.message
