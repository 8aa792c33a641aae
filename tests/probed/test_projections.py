"""The fingerprint of a tensor, in the trainer's Python."""

import json
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.torch
RELEASED = [-24, -72, 0, 24, 24, -8, -24, 0, -24, -24, -48, 76, -60, -16, 0, -12]  # what version 1 stored
SCRIPT = """
import json, sys, torch
sys.path.insert(0, sys.argv[1])
from traingate_probe import fingerprints, private

def of(tensor, axis=0, start=0, length=None):
    local = tensor.narrow(axis, start, length or tensor.shape[axis])
    private.shard_of = lambda _: (local, [start * (at == axis) for at in range(tensor.dim())], "")
    return fingerprints.fingerprint("w", tensor)[0]

torch.manual_seed(0)
found = {"released": of(torch.arange(24.0).view(2, 3, 4)).tolist(), "shards": []}
for shape, axis in [((1500, 900), 1), ((1_100_003,), 0), ((1_100_003, 2), 1), ((3, 1100, 1000), 1)]:
    tensor, cut = torch.randn(shape), max(1, shape[axis] // 3)
    whole, parts = of(tensor), of(tensor, axis, 0, cut) + of(tensor, axis, cut, shape[axis] - cut)
    signs = sum(side.numel() for side in list(fingerprints._signs.values())[-3][:2])
    off = (whole - parts)[1:].norm() / whole[0]
    found["shards"].append([float(off), float(whole[0] / tensor.norm()), signs])
elsewhere = [torch.ones(shape, device="meta") for shape in (12, (16, 3), (16, 4))]
found["meta"] = fingerprints._project(*elsewhere, 0).is_meta
wide = [torch.ones(shape, device="meta") for shape in (600_000, (16, 2), (16, 300_000))]
found["meta"] &= fingerprints._project(*wide, 0).shape == (17,)
found["wrong"] = []
for precision in ("highest", "medium"):
    torch.set_float32_matmul_precision(precision)
    for shape in [(3000, 512), (40_000,), (3, 70_000)]:
        fingerprints._signs.clear()
        own = of(tensor := torch.rand(shape))[1:]
        ((left, right, _),) = fingerprints._signs.values()
        exact = (left.double() @ tensor.double().view(shape[0], -1) * right).sum(1)
        found["wrong"].append(float((own - exact).norm() / exact.norm()))
print(json.dumps(found))
"""


def test_shards_add_up_whatever_the_shape_and_the_released_numbers_hold(trainer_python):
    found = json.loads(
        subprocess.check_output([trainer_python, "-c", SCRIPT, Path(__file__).parents[2] / "scripts"])
    )
    assert found["released"][1:] == RELEASED and found["meta"]
    assert max(found["wrong"]) < 1e-5
    for off, norm, signs in found["shards"]:
        assert off < 1e-4 and norm == pytest.approx(1, rel=1e-3) and signs < 200_000
