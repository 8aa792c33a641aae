"""Time and peak memory of comparing two large files of weights. Needs free disk for both.

python benchmarks/large_weights.py [--gigabytes 2]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

COLUMNS = 16384
BLOCK = np.random.default_rng(0).random((64, COLUMNS), np.float32)
LIMIT_MB = 500
COMPARE = """
import re, sys
from pathlib import Path
from traingate.weights import compare_files
result = compare_files(Path(sys.argv[1]), Path(sys.argv[2]), abs_tol=1e-3, rel_tol=0, python=[])
print(int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024, result.message)
"""


def write_values(stream, blocks, is_reference):
    """All values differ a little, which is the slow case, and the very last differs too much."""
    block = BLOCK if is_reference else BLOCK + np.float32(1e-4)
    for _ in range(blocks - 1):
        stream.write(block.tobytes())
    last = block.copy()
    last[-1, -1] += not is_reference
    stream.write(last.tobytes())


def write(kind, path, blocks, is_reference):
    shape = (blocks * len(BLOCK), COLUMNS)
    if kind == "safetensors":
        entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, blocks * BLOCK.nbytes]}
        header = json.dumps({"weight": entry}).encode()
        with path.open("wb") as stream:
            stream.write(len(header).to_bytes(8, "little") + header)
            write_values(stream, blocks, is_reference)
        return
    with zipfile.ZipFile(path, "w") as archive, archive.open("weight.npy", "w", force_zip64=True) as stream:
        npy.write_array_header_1_0(
            stream, {"descr": "<f4", "fortran_order": "column" in kind, "shape": shape}
        )
        write_values(stream, blocks, is_reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="of each file, which holds one tensor")
    blocks = max(1, round(parser.parse_args().gigabytes * 2**30 / BLOCK.nbytes))
    print("| format | each file, GiB | seconds | peak memory, MiB |\n|---|---|---|---|")
    for kind in "safetensors", "npz", "npz, column-major":
        with tempfile.TemporaryDirectory() as folder:
            actual, reference = Path(folder, "actual"), Path(folder, "reference")
            write(kind, actual, blocks, is_reference=False)
            write(kind, reference, blocks, is_reference=True)
            started = time.perf_counter()
            answer = subprocess.check_output([sys.executable, "-c", COMPARE, actual, reference], text=True)
            seconds = time.perf_counter() - started
            peak, message = answer.split(" ", 1)
            print(f"| {kind} | {actual.stat().st_size / 2**30:.2f} | {seconds:.1f} | {float(peak):.0f} |")
        if "by up to 1 in 1 of" not in message or float(peak) > LIMIT_MB:
            sys.exit(f"over {LIMIT_MB} MB, or the wrong verdict: {message}")


if __name__ == "__main__":
    main()
