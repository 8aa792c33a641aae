import json
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from traingate.errors import UserError
from traingate.weights import compare_files
from traingate.weights.compare import _Distance
from traingate.weights.tensor import CHUNK

WRITERS = {
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed": lambda path, arrays: np.savez_compressed(path, **arrays),
    "safetensors": lambda path, arrays: save_file(arrays, path),
}


def files(actual, reference, abs_tol=0, rel_tol=0, python=(sys.executable,)):
    return compare_files(actual, reference, abs_tol=abs_tol, rel_tol=rel_tol, python=list(python))


def compare(actual, reference, writer="npz", **tolerances):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "actual.npz"), Path(folder, "reference.npz")
        for path, arrays in zip(paths, (actual, reference), strict=True):
            WRITERS[writer](path, {name: np.asarray(values) for name, values in arrays.items()})
        return files(*paths, **tolerances)


def raw_safetensors(path, header, content):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + content)
    return path


@pytest.mark.parametrize("writer", WRITERS)
def test_names_the_tensor_that_differs_in_its_last_chunk(writer):
    reference = {"bias": np.ones(3), "weight": np.zeros(CHUNK + 5, np.float32)}
    assert compare(reference, reference, writer).message == "2 tensors compared, identical"
    changed = reference["weight"].copy()
    changed[-1] = 0.25
    result = compare({**reference, "weight": changed}, reference, writer, abs_tol=0.125)
    assert (result.same, result.used) == (False, 2)
    assert (
        result.message == f"1 of 2 tensors differs: weight differs by up to 0.25 in 1 of {CHUNK + 5} values"
    )


@pytest.mark.parametrize(
    ("actual", "words"),
    [
        ({"a": [1.0]}, "b is missing"),
        ({"a": [1.0], "b": [1.0, 1.0], "c": [1.0]}, "c is missing from the reference"),
        ({"a": [1.0], "b": [[1.0, 1.0]]}, "b has the shape [1, 2], not [2]"),
        ({"a": [1.0], "b": np.ones(2, np.float32)}, "b has the dtype float32, not float64"),
    ],
)
def test_no_tolerance_excuses_another_structure(actual, words):
    result = compare(actual, {"a": [1.0], "b": [1.0, 1.0]}, abs_tol=1e9)
    assert (result.same, result.used) == (False, None)
    assert words in result.message


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, complex(0, np.nan)])
def test_nan_and_infinity_never_pass(bad):
    broken, healthy = {"w": np.array([1, bad])}, {"w": np.ones(2, type(bad))}
    for pair in (broken, broken), (broken, healthy), (healthy, broken):
        result = compare(*pair, abs_tol=1e300, rel_tol=1)
        assert not result.same
        assert "NaN or infinity in 1 of 2 values" in result.message


def test_a_mask_may_hold_the_same_infinity_on_both_sides():
    def masked(*values):
        return {"w": np.ones(2), "blocks.0.attn_mask": np.array(values)}

    assert compare(masked(0.0, -np.inf), masked(0.0, -np.inf)).same
    assert not compare(masked(0.0, -np.inf), masked(0.0, 0.0)).same
    assert not compare(masked(0.0, np.nan), masked(0.0, np.nan)).same


@given(
    *[st.integers(-64, 64)] * 2, *[st.integers(0, 16)] * 2, st.sampled_from(["f2", "f4", "f8", "i1", "c8"])
)
def test_the_larger_tolerance_counts_and_is_inclusive(actual, reference, absolute, eighths, dtype):
    allowed = max(absolute, Fraction(eighths, 8) * abs(reference))
    pair = [{"w": np.array([value], dtype)} for value in (actual, reference)]
    result = compare(*pair, abs_tol=absolute, rel_tol=eighths / 8)
    assert result.same == (abs(actual - reference) <= allowed)
    if allowed:
        assert result.used == pytest.approx(float(abs(actual - reference) / allowed))


@pytest.mark.parametrize(
    ("actual", "reference", "dtype"),
    [(2**62 + 1, 2**62, "i8"), (2**64 - 1, 2**64 - 2, "u8"), (0, 1, "u1"), (True, False, "?")],
)
def test_integers_are_never_rounded(actual, reference, dtype):
    pair = {"n": np.array(actual, dtype)}, {"n": np.array(reference, dtype)}
    assert "n differs by up to 1 in its one value" in compare(*pair).message
    assert compare(*pair, abs_tol=1).same


def test_differences_do_not_overflow():
    assert not compare({"n": [2**63 - 1]}, {"n": [-(2**63)]}, abs_tol=10).same
    assert not compare({"w": [1.7e308]}, {"w": [-1.7e308]}, rel_tol=1.5).same


def test_the_order_of_values_and_bytes_on_disk_does_not_matter():
    values = np.random.default_rng(0).normal(size=(70, 90, 50))
    assert compare({"w": np.asfortranarray(values)}, {"w": values.astype(">f8")}).same
    square = np.arange(9.0).reshape(3, 3)
    assert not compare({"w": square.T}, {"w": square}).same  # the same bytes in both files


def test_text_beside_the_weights_must_be_equal():
    result = compare({"w": [1.0], "optimizer": "sgd"}, {"w": [1.0], "optimizer": "adam"}, abs_tol=1)
    assert "optimizer differs in its one value" in result.message


def test_a_long_list_starts_with_the_worst():
    result = compare({f"w{n}": [n + 1.0] for n in range(8)}, {f"w{n}": [0.0] for n in range(8)})
    assert result.message.startswith("8 of 8 tensors differ: w7 differs by up to 8")
    assert result.message.endswith("and 3 more")


@pytest.mark.parametrize(
    ("dtype", "first", "four_less", "nan"),
    [
        ("BF16", "803f", "40c0", "c07f"),
        ("F8_E5M2", "3c", "c2", "7e"),
        ("F8_E4M3", "38", "c4", "7f"),
        ("F8_E5M2FNUZ", "40", "c6", "80"),
        ("F8_E4M3FNUZ", "40", "cc", "80"),
        ("F8_E8M0", "82", "81", "ff"),  # 8 and 4
    ],
)
def test_floats_that_numpy_lacks(tmp_path, dtype, first, four_less, nan):
    def holding(bits):
        header = {"w": {"dtype": dtype, "shape": [], "data_offsets": [0, len(bits) // 2]}}
        return raw_safetensors(tmp_path / bits, header, bytes.fromhex(bits))

    assert "by up to 4 " in files(holding(first), holding(four_less)).message
    assert "NaN" in files(holding(nan), holding(nan)).message


@pytest.mark.parametrize("arrays", [{}, {"w": np.zeros((0, 3))}, {"name": "text"}])
def test_comparing_nothing_is_an_error(arrays):
    with pytest.raises(UserError, match=r"actual\.npz holds no tensors"):
        compare(arrays, arrays)


def test_pickles_are_refused():
    with pytest.raises(UserError, match="pickled objects"):
        compare({"w": np.array([{}])}, {"w": [1.0]})


ENTRY = '{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}'


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (f'{{"w": {ENTRY}, "w": {ENTRY}}}', "'w' twice"),
        ({"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}, "has the type F4"),
        ({"w": {"dtype": "U8", "shape": [2], "data_offsets": [0, 1]}}, "does not fit its shape"),
        ({"w": {"dtype": "U8", "shape": [-1], "data_offsets": [1, 0]}}, "does not describe 'w'"),
        ({"w": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]}}, "cut short"),
    ],
)
def test_a_wrong_header_is_explained(tmp_path, header, words):
    path = raw_safetensors(tmp_path / "w", header, b"1")
    with pytest.raises(UserError, match=words):
        files(path, path)


def test_other_files_are_explained(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("these are not weights")
    for name, words in {
        "absent": "No such",
        "empty": "is empty",
        "text": "should be npz",
        ".": "not a file",
    }.items():
        with pytest.raises(UserError, match=words):
            files(tmp_path / name, tmp_path / name)


@given(st.sampled_from(list(WRITERS)), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_damage_gives_a_verdict_or_a_message(writer, place, bits):
    with tempfile.TemporaryDirectory() as folder:
        whole, damaged = Path(folder, "whole.npz"), Path(folder, "damaged.npz")
        WRITERS[writer](whole, {"w": np.arange(1.0, 9)})
        content = bytearray(whole.read_bytes())
        at = int(place * len(content))
        damaged.write_bytes(content[:at])
        with pytest.raises(UserError, match=r"damaged\.npz"):
            files(damaged, whole)
        content[at] ^= bits
        damaged.write_bytes(content)
        try:
            assert files(damaged, whole).message
        except UserError as error:
            assert "damaged.npz" in str(error)


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ([sys.executable, "-S", "-I"], "No module named .* set `run.conda`"),
        (["/no/such/python"], "does not start"),
        (["sh", "-c", "echo welcome; echo no such module >&2; exit 3"], "status 3. no such module"),
    ],
)
def test_an_environment_that_cannot_read_a_checkpoint(tmp_path, python, words):
    (tmp_path / "w.index").write_text("tensors")
    with pytest.raises(UserError, match=words):
        files(tmp_path / "w.index", tmp_path / "w.index", python=python)


@pytest.mark.parametrize(("actual", "faults"), [(np.inf, 0), (-np.inf, 1), (np.nan, 1), (1.0, 1)])
def test_a_plain_number_may_be_infinite_on_both_sides(actual, faults):
    difference = _Distance(0, 0, may_be_infinite=True)
    difference.add(np.array([actual]), np.array([np.inf]))
    assert (difference.not_finite, difference.beyond) == (faults, 0)
