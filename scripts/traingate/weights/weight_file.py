"""Open a file of weights. Its content tells the format, since trainers name their files freely."""

import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pickle import UnpicklingError
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np

from traingate.errors import UserError
from traingate.weights import pytorch, sharded
from traingate.weights.npz import read_npz
from traingate.weights.safetensors import read_safetensors
from traingate.weights.tensor import Array, StoredTensor, without_repeats
from traingate.weights.tensorflow import read_tensorflow

# What zipfile, json and NumPy's header parser raise on damaged input.
_DAMAGE = (BadZipFile, EOFError, RuntimeError, SyntaxError, TokenError, ValueError, zlib.error)
# A pickle can hold anything in any place.
_DISORDER = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    TypeError,
    UnpicklingError,
    struct.error,
)
_FORMATS = "npz, safetensors, a PyTorch file or sharded folder, or a TensorFlow checkpoint's .index file"


class WeightFile:
    def __init__(self, path: Path, python: list[str], stack: ExitStack) -> None:
        self.path = path
        with self._naming_the_file():
            self.tensors = _read(path, python, stack)
        if not any(tensor.is_weight and tensor.size for tensor in self.tensors.values()):
            raise UserError(f"{path} holds no tensors")

    def chunks(self, name: str) -> Iterator[Array]:
        with self._naming_the_file():
            yield from self.tensors[name].chunks()

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror or error}") from None
        except _DISORDER as error:
            raise UserError(
                f"cannot read {self.path}: it is damaged, or of an unknown form: {error}"
            ) from None
        except _DAMAGE as error:
            cause = "it is cut short or damaged: " if isinstance(error, BadZipFile | EOFError) else ""
            raise UserError(f"cannot read {self.path}: {cause}{error}") from None


def _read(path: Path, python: list[str], stack: ExitStack) -> dict[str, StoredTensor]:
    if sharded.indexes_in(folder := path.parent if path.name == sharded.INDEX else path):
        return sharded.read_sharded(folder)
    if path.exists() and not path.is_file():
        raise ValueError(f"it is not a file; name {_FORMATS}")
    stream = stack.enter_context(path.open("rb"))
    start = stream.read(9)
    stream.seek(0)
    if not start:
        raise ValueError("it is empty")
    if path.suffix == ".index":
        return read_tensorflow(path, python, stack.enter_context(tempfile.TemporaryFile()))
    if start[8:] == b"{":
        return read_safetensors(stream)
    if start.startswith(b"PK"):
        archive = stack.enter_context(ZipFile(stream))
        if not any(member.endswith("/data.pkl") for member in archive.namelist()):
            return read_npz(archive)
    if start.startswith((b"PK", *pytorch.OLD_STARTS)):
        saved = pytorch.load(stream, np.asarray(np.memmap(path, np.uint8, "r")))
        return without_repeats(list(pytorch.Walk()("", saved)))
    raise ValueError(f"it should be {_FORMATS}")
