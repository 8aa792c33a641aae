"""Audits re-enactments of twelve public reports of silent bugs, and prints a table.

They were chosen from the results of three searches, before any was tried. The phases are model-labelled.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TRAINER = Path(__file__).resolve().with_name("trainer.py")
REPORTS = {
    "reduced_each_batch": ("facebookresearch/fairchem/pull/75", "evaluation"),
    "not_gathered": ("Lyken17/Efficient-PyTorch/issues/24", "evaluation"),
    "other_keys": ("Lightning-AI/pytorch-lightning/issues/21409", "evaluation"),
    "denominator": ("mlcommons/algorithmic-efficiency/pull/209", "evaluation"),
    "schedule_not_saved": ("PolymathicAI/the_well/pull/63", "resume"),
    "optimizer_dropped": ("LibreYOLO/libreyolo/pull/277", "resume"),
    "rate_reset": ("ultralytics/yolov5/issues/292", "resume"),
    "decay_reset": ("m2lines/Samudra/issues/282", "resume"),
    "unwrapped": ("OpenTSLM/OpenTSLM/pull/49", "reduction"),
    "late_sync_flag": ("karpathy/build-nanogpt/pull/30", "reduction"),
    "same_dropout": ("huggingface/transformers/issues/31412", "forward"),
    "clipped_each_piece": ("huggingface/diffusers/pull/721", "clipping"),
}


def result_of(bug: str, python: str, resumes: bool) -> str:
    flags = ["--resume-with={checkpoint}"] * resumes
    command = [
        sys.executable,
        "-m",
        "traingate",
        "audit",
        "--build=only",
        *flags,
        "--",
        python,
        str(TRAINER),
        bug,
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            command, cwd=folder, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True
        )
        summary = json.loads(Path(folder, "results/only/summary.json").read_text())
    failed = [check for check in summary["suites"][0]["checks"] if check["verdict"] == "fail"]
    first = min(failed, key=lambda check: check["first_step"], default=None)
    return f"update {first['first_step']}, {first['phase']}" if first else str(summary["verdict"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help=f"default: none, {', '.join(REPORTS)}")
    parser.add_argument("--python", default=os.environ.get("TRAINER_PYTHON"), help="default: $TRAINER_PYTHON")
    options = parser.parse_args()
    if not options.python or (unknown := set(options.bugs) - {"none", *REPORTS}):
        parser.error(f"there is no bug {min(unknown)}" if options.python else "give --python")
    print("| Bug | Report | Its phase | The audit |\n|---|---|---|---|")
    for bug in options.bugs or ["none", *REPORTS]:
        report, phase = REPORTS.get(bug, ("", ""))
        result = result_of(bug, options.python, phase in ("resume", ""))
        print(f"| {bug} | {report and f'https://github.com/{report}'} | {phase} | {result} |", flush=True)


if __name__ == "__main__":
    main()
