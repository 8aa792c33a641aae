"""Runs in a case's own environment, whose Python may be 3.6, and sends its checkpoints as plain bytes.

For each request line with a path it answers, for each tensor, with a marked line of JSON and the
values, and then with a marked line that holds "error": null or a text.
"""

import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    Entries = Iterator[tuple[str, str, bool, Any]]  # name, dtype, is_weight, values

MARK = b"traingate-tensors "  # a login shell or a container may print lines of its own


def tensorflow(path: str) -> "Entries":
    import tensorflow as tf

    reader = tf.train.load_checkpoint(path[: -len(".index")])
    for key, dtype in sorted(reader.get_variable_to_dtype_map().items()):
        if dtype.is_floating or dtype.is_integer or dtype.is_complex or dtype.is_bool:
            values = reader.get_tensor(key)
            if dtype.is_floating and dtype.name not in ("float16", "float32", "float64"):
                values = values.astype("float32")
            name = key.replace("/.ATTRIBUTES/VARIABLE_VALUE", "")
            yield name, dtype.name, name != "save_counter", values


def send(path: str, out: BinaryIO) -> None:
    def line(**fields: Any) -> None:
        out.write(b"\n" + MARK + json.dumps(fields).encode() + b"\n")

    try:
        import numpy as np

        for name, dtype, is_weight, values in tensorflow(path):
            array = np.asarray(values)
            content = np.ascontiguousarray(array).reshape(-1).view("uint8")
            line(name=name, dtype=dtype, is_weight=is_weight, shape=array.shape, stored=array.dtype.str)
            out.write(content.data)
        line(error=None)
    except ImportError as error:
        line(error=f"{sys.executable} says: {error}; set `run.conda` to the trainer's environment")
    except Exception as error:
        text = str(error).strip()
        line(error=text.splitlines()[0] if text else type(error).__name__)
    out.flush()


if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)  # nothing is imported from the current folder
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a framework prints must not land among the values
    for request in sys.stdin:
        send(json.loads(request), answers)
