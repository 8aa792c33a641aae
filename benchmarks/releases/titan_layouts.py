"""Audits torchtitan's debug model in each layout, healthy and with a planted fault, and prints a table.

usage: TRAINER_PYTHON=PYTHON titan_layouts.py [LAYOUT[:FAULT]...]    such as fsdp+tensor or pipeline:pipeline

Each part of a layout doubles the ranks. The faults are those of titan.py, and have the parts' names.
"""

import json
import os
import sys
from pathlib import Path

from run import CACHE, PAIRS, environment, result_of, train

DEGREES = {"fsdp": "data_parallel_shard", "tensor": "tensor_parallel", "pipeline": "pipeline_parallel"}
WRONG = {"fsdp": "layers.3.", "tensor": "layers.2.ffn_norm.weight", "pipeline": "tok_embeddings.weight"}
USUAL = [*DEGREES, *(f"{part}:{part}" for part in DEGREES), "fsdp+tensor", "fsdp+pipeline"]


def audited(name: str, python: Path) -> tuple[bool, str]:
    """Whether the result is right, and its words. A pass must have compared gradients and steps."""
    layout, _, fault = name.partition(":")
    parts, folder = layout.split("+"), Path("results/titan", name.replace(":", "-")).resolve()
    shared = [f"FAULT={fault}", "--training.global_batch_size=8"]
    degrees = [f"--parallelism.{DEGREES[part]}_degree=2" for part in parts]
    case = {"trainer": "titan.py", "ranks": 2 ** len(parts), "steps": 5}
    train(case | {"arguments": " ".join(shared + degrees), "versus": " ".join(shared)}, python, folder)
    if not (result := result_of(folder)):
        return False, f"no result; see {folder}"
    if first := result["first"]:
        is_right = bool(fault) and any(tensor.startswith(WRONG[fault]) for tensor in first["tensors"])
        return is_right, f"update {first['first_step']}, {first['phase']}: {first['message']}"
    checks = json.loads((folder / "results/only/summary.json").read_text())["suites"][0]["checks"]
    compared = [check["message"] for check in checks if check["name"].endswith(("reference", "optimizer"))]
    is_right = not fault and result["verdict"] == "pass" and len(compared) == 2
    return is_right, f"{result['verdict']}: {'; '.join(compared)}"


def main(names: list[str]) -> bool:
    parts = {part for name in names for part in name.replace(":", "+").split("+")}
    if "TRAINER_PYTHON" not in os.environ or parts - DEGREES.keys():
        sys.exit(__doc__)
    python = environment(PAIRS["scaled_again"]["fixed"], os.environ["TRAINER_PYTHON"], CACHE)
    wrong = False
    for name in names:
        is_right, words = audited(name, python)
        print(f"| {name} | {'right' if is_right else '**wrong**'} | {words} |", flush=True)
        wrong |= not is_right
    return wrong


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or USUAL))
