import gzip
import struct

import numpy as np
import pytest

from traingate_trainer import prepare
from traingate_trainer.data import Data


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()


@pytest.fixture
def folder(tmp_path):
    images = np.arange(6 * 4).reshape(6, 2, 2)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images)))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx_bytes(np.arange(6) % 3))
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx_bytes(images[:2]))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx_bytes(np.array([2, 1])))
    return tmp_path


def test_idx_files_are_read_plain_or_compressed(folder):
    prepare.main([str(folder / "out"), f"--idx={folder}"])
    data = Data(folder / "out", mask=0)
    assert (len(data.train), data.features, data.classes, list(data.test.labels)) == (6, 4, 3, [2, 1])
    np.testing.assert_array_equal(data.test.inputs, data.train.inputs[:2])
    np.testing.assert_allclose(data.train.inputs.mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a whole IDX file"),
        (b"<html>", "not a whole IDX file"),
        (idx_bytes(np.arange(2))[:-1], "not a whole IDX file"),
        (gzip.compress(idx_bytes(np.arange(2)), mtime=0)[:-9], "not a whole IDX file"),
        (idx_bytes(np.arange(3)), "2 test images, but 3 labels"),
    ],
)
def test_a_bad_file_is_named(folder, content, message):
    (folder / "t10k-labels-idx1-ubyte").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        prepare.main([str(folder / "out"), f"--idx={folder}"])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SystemExit, match="has no train-images-idx3-ubyte"):
        prepare.main([str(tmp_path / "out"), f"--idx={tmp_path}"])
