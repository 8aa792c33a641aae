"""Scalars of event files, plain or stored as tensors, with no need for TensorFlow. A tag is a metric:
`train/loss` gives train_loss.

```python
writer.add_scalar("train/loss", 0.25, global_step=3)
tf.summary.scalar("epoch_accuracy", 0.97, step=3)
```

`file` may match event files or their folder. The files of one folder are one series, in natural order;
several folders are kept apart as instances. A cut-off last record is left out, and damage elsewhere is
an error.
"""

import struct
from collections.abc import Iterator
from io import BufferedIOBase

from traingate.extract.format import Format
from traingate.extract.protobuf import fields, is_record_header, records, signed
from traingate.extract.rows import Row

# Field numbers from TensorFlow's event.proto, summary.proto and tensor.proto.
_EVENT_STEP, _EVENT_SUMMARY = 2, 5
_TAG, _SIMPLE_VALUE, _TENSOR, _METADATA = 1, 2, 8, 9
_DTYPE, _SHAPE, _CONTENT, _FLOAT_VAL, _DOUBLE_VAL, _INT_VAL, _INT64_VAL, _HALF_VAL = 1, 2, 4, 5, 6, 7, 10, 13
_BFLOAT16 = 14
_DTYPES = {  # the struct code of each, and the field that holds it where there is no raw content
    1: ("<f", _FLOAT_VAL),
    2: ("<d", _DOUBLE_VAL),
    3: ("<i", _INT_VAL),
    4: ("<B", _INT_VAL),
    5: ("<h", _INT_VAL),
    6: ("<b", _INT_VAL),
    9: ("<q", _INT64_VAL),
    _BFLOAT16: ("<f", _HALF_VAL),
    19: ("<e", _HALF_VAL),
}


class TensorBoard(Format):
    name = "tensorboard"
    _precedence = 1

    def _knows_start(self, start: bytes) -> bool:
        return is_record_header(start[:12])

    def read_file(self, file: BufferedIOBase) -> Iterator[Row]:
        plugins: dict[bytes, bytes] = {}  # a tag's first value may be the only one to name its plugin
        for record in records(file):
            event = dict(fields(record))
            for _, entry in fields(event.get(_EVENT_SUMMARY, b"")):
                value = dict(fields(entry))
                tag = value.get(_TAG, b"")
                if _METADATA in value:
                    plugin = dict(fields(value[_METADATA])).get(1, b"")
                    plugins[tag] = dict(fields(plugin)).get(1, b"")
                if _SIMPLE_VALUE in value:
                    number = _unpacked("<f", value[_SIMPLE_VALUE])
                elif _TENSOR in value and plugins.get(tag, b"") in (b"", b"scalars"):
                    number = _scalar(dict(fields(value[_TENSOR])))
                else:
                    continue
                if number is not None:
                    yield Row(signed(event.get(_EVENT_STEP, b"")), {tag.decode("utf-8", "replace"): number})


def _scalar(tensor: dict[int, bytes]) -> float | None:
    dtype = signed(tensor.get(_DTYPE, b""))
    sizes = (signed(dict(fields(dimension)).get(1, b"")) for _, dimension in fields(tensor.get(_SHAPE, b"")))
    if dtype not in _DTYPES or any(size != 1 for size in sizes):
        return None
    code, field = _DTYPES[dtype]
    if not (content := tensor.get(_CONTENT)):
        if not (content := tensor.get(field)):
            return 0.0  # a tensor that lists no value is all zeros
        if field in (_INT_VAL, _INT64_VAL):
            return float(signed(content))
        if field == _HALF_VAL:
            content = (signed(content) & 0xFFFF).to_bytes(2, "little")
    return _unpacked(code, b"\0\0" + content if dtype == _BFLOAT16 else content)


def _unpacked(code: str, content: bytes) -> float | None:
    return float(struct.unpack(code, content)[0]) if len(content) == struct.calcsize(code) else None
