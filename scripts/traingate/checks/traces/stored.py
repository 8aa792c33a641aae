"""A trace as the archive keeps it: names, settings, hashes and fingerprints, and nothing of any row."""

import base64
import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from traingate.audit.fingerprints import WIDTH, Table
from traingate.audit.trace import Moment, Trace
from traingate.checks.outcome import CannotJudge

FORMAT = 1
_TABLES = ("own", "reduced", "applied", "weights")


def to_stored(trace: Trace) -> dict[str, Any]:
    data = asdict(trace) | {"initial": _packed(trace.initial)}
    for moment in data["moments"]:
        moment.update({name: _packed(moment[name]) for name in _TABLES})
    # Names and settings repeat at every step.
    return {"format": FORMAT, "trace": base64.b64encode(zlib.compress(json.dumps(data).encode())).decode()}


def from_stored(stored: dict[str, Any], build: str) -> Trace:
    if stored.get("format") != FORMAT:
        raise CannotJudge(
            f"the fingerprints of the build {build} have the format {stored.get('format')}; "
            f"this release reads {FORMAT}"
        )
    try:
        data = json.loads(zlib.decompress(base64.b64decode(stored["trace"])))
        moments = [Moment(**one | {name: _table(one[name]) for name in _TABLES}) for one in data["moments"]]
        return Trace(data["precision"], data["dtypes"], _table(data["initial"]), moments)
    except (LookupError, TypeError, ValueError, zlib.error):
        raise CannotJudge(f"the archive's fingerprints of the build {build} are damaged") from None


def _packed(table: Table) -> list[Any]:
    """In full, since a mean over ranks is no float32, and an unchanged run should match exactly."""
    return [list(table), base64.b64encode(np.array(list(table.values()), "<f8").tobytes()).decode()]


def _table(packed: list[Any]) -> Table:
    keys, values = packed
    return dict(zip(keys, np.frombuffer(base64.b64decode(values), "<f8").reshape(-1, WIDTH), strict=True))
