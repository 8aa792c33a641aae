"""Files that real PyTorch wrote; see write-checkpoints."""

import os
import pickle
import shutil
import subprocess
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.errors import UserError
from traingate.weights import compare_files
from traingate.weights.weight_file import WeightFile

DATA = Path(__file__).parent / "data"
MATRIX = np.arange(15.0).reshape(5, 3)


def compare(actual, reference="reference.pt"):
    return compare_files(DATA / actual, DATA / reference, abs_tol=0, rel_tol=0, python=[])


def values(name):
    with ExitStack() as stack:
        file = WeightFile(DATA / name, [], stack)
        return {
            key: np.concatenate(list(file.chunks(key))).reshape(tensor.shape).tolist()
            for key, tensor in file.tensors.items()
        }


def saved(path, pickled):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
    return path


def test_tensors_and_plain_numbers_are_compared():
    assert compare("old_format.pt").message == "8 tensors compared, identical"
    assert "model/w has NaN" in compare("nan.pt").message
    assert compare("changed.pt").message == (
        "3 of 8 tensors differ: step differs by up to 1 in its one value; "
        "model/w differs by up to 0.5 in 6 of 6 values; groups/0/lr differs by up to 0.1 in its one value"
    )


def test_every_layout_and_type_gives_its_values():
    found = values("views.pt")
    narrow = [
        "bfloat16",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
    ]
    wanted = {
        "turned": MATRIX.T.tolist(),
        "sliced": MATRIX[1:, ::2].tolist(),
        "expanded": [[6, 7, 8]] * 2,
        "conjugate": [1 - 2j],
        "sparse": [[5, 6], [4, 6], [0, 0]],
        **dict.fromkeys(["quantized", "by_channel", "numpy"], MATRIX.tolist()),
        **{name: [0.5, 4] for name in narrow},
    }
    assert {name: found[name] for name in wanted} == wanted
    assert list(range(1, 15)) in [part for name, part in found.items() if name.startswith("compressed")]


def test_a_whole_module_gives_its_parameters():
    assert values("module.pt").keys() == {"_parameters/weight", "_parameters/bias"}


def test_settings_may_differ_and_generators_may_not():
    assert compare("objects.seed1.rank1.pt", "objects.seed1.rank0.pt").same
    first, second = values("objects.seed1.rank0.pt"), values("objects.seed2.rank0.pt")
    assert {name.split("/")[0] for name in first if first[name] != second[name]} == {
        "legacy_generator",
        "generator",
    }


@pytest.mark.parametrize(
    ("name", "words"), [("numbers.pt", "holds no tensors"), ("meta.pt", "empty is a meta")]
)
def test_a_file_without_values_is_refused(name, words):
    with pytest.raises(UserError, match=words):
        compare(name, name)


def test_a_ranks_part_of_a_dtensor_is_compared_with_the_same_part():
    assert compare("sharded_changed.rank0.pt", "sharded.rank0.pt").message == "3 tensors compared, identical"
    assert (
        "model/rows differs by up to 1 in 1 of 6"
        in compare("sharded_changed.rank1.pt", "sharded.rank1.pt").message
    )
    assert compare("sharded.rank1.pt", "sharded.rank0.pt").message.startswith(
        "1 tensor compared, identical; 2 more are split"
    )
    with pytest.raises(UserError, match="in different ways"):
        compare("sharded.rank0.pt", "whole.pt")


@pytest.mark.parametrize("name", ["sharded", "sharded/.metadata"])
def test_a_sharded_folder_reads_like_one_file(name):
    assert compare(name, "whole.pt").message == "4 tensors compared, identical"
    assert "model/rows differs by up to 1 in 1 of 15" in compare(name, "sharded_changed").message


def test_a_sharded_folder_that_lacks_a_rank_is_refused(tmp_path):
    folder = shutil.copytree(DATA / "sharded", tmp_path / "sharded")
    (folder / "__0_0.distcp").unlink()
    with pytest.raises(UserError, match=r"__0_0\.distcp is missing"):
        compare(folder, "whole.pt")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_file_runs_no_code(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    pickled = pickle.dumps({"w": MATRIX, "call": MakesAFolder()}, protocol)
    assert values(saved(tmp_path / "w.pt", pickled)) == {"w": MATRIX.tolist()}
    (tmp_path / ".metadata").write_bytes(pickled)
    with pytest.raises(UserError, match="unknown form"):
        values(tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_pickle_that_repeats_itself_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("traingate.weights.pytorch.MOST_ENTRIES", 1000)
    circle, doubled = {"w": MATRIX}, []
    circle["again"] = circle
    assert values(saved(tmp_path / "circle.pt", pickle.dumps(circle))).keys() == {"w"}
    for _ in range(60):
        doubled = [doubled, doubled]
    with pytest.raises(UserError, match="more than 1,000 entries"):
        values(saved(tmp_path / "doubled.pt", pickle.dumps(doubled)))


@given(
    st.sampled_from(["views.pt", "old_format.pt", "sharded.rank0.pt"]),
    st.floats(0, 0.99),
    st.integers(1, 255),
)
def test_damage_gives_a_verdict_or_a_message(name, place, bits):
    content = bytearray((DATA / name).read_bytes())
    at = int(place * len(content))
    with tempfile.TemporaryDirectory() as folder:
        damaged = Path(folder, "damaged")
        damaged.write_bytes(content[:at])
        with pytest.raises(UserError, match="damaged"):
            compare(damaged, name)
        content[at] ^= bits
        damaged.write_bytes(content)
        try:
            assert compare(damaged, name).message
        except UserError as error:
            assert "damaged" in str(error)


RARE_FORMS = """import torch, torch.distributed.checkpoint as dcp
weights = {"model": {"w": torch.arange(15.0).reshape(5, 3)}}
torch.save(weights, "old.pt", pickle_protocol=4, _use_new_zipfile_serialization=False)
dcp.save(weights, checkpoint_id="alone", use_collectives=False)
torch.save({"w": torch.tensor([0x21, 0xF7], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}, "four.pt")"""


@pytest.mark.torch
def test_the_rarer_ways_to_save(trainer_python, tmp_path):
    subprocess.run([trainer_python, "-c", RARE_FORMS], cwd=tmp_path, check=True)
    assert (tmp_path / "alone/__0.metadata").exists()
    assert values(tmp_path / "old.pt") == values(tmp_path / "alone") == {"model/w": MATRIX.tolist()}
    assert values(tmp_path / "four.pt") == {"w": [[0.5, 1], [6, -6]]}
