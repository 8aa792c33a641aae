"""What judging a thousand ranks costs, with every rule of the real check.

usage: many_ranks.py [STAGES [RANKS]]    by default 16 and 1024

A real audit of a tensor-parallel trainer on 4 ranks is multiplied. Each stage is a copy with other names and
addresses, and each replica one with other rows. The second layout has one rank for each stage.
"""

import base64
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
from auditing import ROOT, VARIABLES, trainer_python

from traingate.checks.check import planned_check
from traingate.checks.evidence import Context, Evidence
from traingate.checks.judging import judge
from traingate.checks.soundness import Needs
from traingate.records.build_folder import load_plan
from traingate.records.starts import as_started

SHARDS, WRONG_TENSOR = 4, "4.down.weight"
TRAINER = [str(ROOT / "benchmarks/audit/split_layers.py"), "16", "8"]
NAMED = {"tensors": "tensors", "inventory": "parameters", "pieces": "pieces"}


def changed(text, dtype, change):
    return base64.b64encode(change(np.frombuffer(base64.b64decode(text), dtype)).astype(dtype)).decode()


def of_stage(lines, stage):
    records = [json.loads(line) for line in lines]
    for record in records:
        for told in record.get(NAMED.get(record["record"]), []):
            told["name"] = f"stages.{stage}.{told['name']}"
            if "content" in told:
                told["content"] += f" {stage}"
            if "addresses" in told:
                told["addresses"] = changed(told["addresses"], "<i8", lambda own: own ^ stage)
    return [json.dumps(record, separators=(",", ":")) for record in records]


def write(path, lines, rank, world, replica, replicas):
    start, *lines = lines
    lines = [json.dumps(json.loads(start) | {"rank": rank, "world": world}), *lines]
    for number, line in enumerate(lines):
        if line.startswith('{"record":"epoch"'):
            epoch = json.loads(line)
            lines[number] = json.dumps(epoch | {"rows": epoch["rows"][replica::replicas]})
        elif line.startswith('{"record":"step"') and replica:
            lines[number] = re.sub(r'"([0-9a-f]{12})"', rf'"\1-{replica}"', line)
    if (end := json.loads(lines[-1]))["record"] == "end":
        end["checksum"] = zlib.crc32("".join([*lines[:-1], end["why"]]).encode())
        lines[-1] = json.dumps(end)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, ""]))


def multiply(small, large, stages, ranks):
    for folder in {path.parent for path in small.rglob("rank*.jsonl")}:
        journals = [path.read_text().splitlines() for path in sorted(folder.glob("rank*.jsonl"))]
        shards = len(journals)
        replicas = ranks // (stages * shards) if shards > 1 else 1
        for stage, shard in np.ndindex(stages, shards):
            lines = of_stage(journals[shard], stage)
            for replica in range(replicas):
                rank = (stage * replicas + replica) * shards + shard
                path = large / folder.relative_to(small) / f"rank{rank}.jsonl"
                write(path, lines, rank, stages * replicas * shards, replica, replicas)


def plant(probe, rank):
    """That rank's shard of one tensor gets a gradient that is a tenth too large."""
    for path in probe.glob(f"*/rank{rank}.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        pieces = next(record["pieces"] for record in records if record["record"] == "pieces")
        factors = np.repeat(
            [1.1 if piece["name"].endswith(f".{WRONG_TENSOR}") else 1 for piece in pieces],
            [17 + len(base64.b64decode(piece["addresses"])) // 8 for piece in pieces],
        )
        for record in (record for record in records if record["record"] == "samples"):
            record["gradient"] = changed(record["gradient"], "<f4", factors.__mul__)
        write(path, list(map(json.dumps, records)), rank, records[0]["world"], 0, 1)


def judged(build):
    """In a process of its own, whose peak is the judge's."""
    suite = load_plan(build)["suites"][0]
    (case,), (check,) = suite["cases"], suite["checks"]
    job = as_started(case["job"], json.loads(Path(case["job"]["folder"], "record.json").read_text()))
    context, nothing = Context(build, {}, None, lambda *_: None), {"stages": {}, "problems": []}
    evidence = Evidence(case["params"], job, {}, [], nothing, Needs({}, []), context)
    outcomes = judge(planned_check(check["kind"], check["name"], check["options"]), [evidence])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    first, scope = outcomes[0], outcomes[0].details["scope"]["compared"]
    words = "; ".join(scope) if first.verdict == "pass" else first.message
    print(f"{time.process_time():.0f} s, {peak:.0f} MB, {first.verdict}: {words}")
    assert peak < 1024, "the judge took more than 1 GB"


def expect(build, words):
    print(
        said := subprocess.check_output([sys.executable, __file__, "--judge", build], text=True), flush=True
    )
    assert words in said, f"expected {words!r}"


def main(stages=16, ranks=1024):
    with tempfile.TemporaryDirectory() as work:
        audit = ["audit", f"--ranks={SHARDS}", "--build=b", "--", trainer_python(), *TRAINER]
        subprocess.run([sys.executable, "-m", "traingate", *audit], cwd=work, env=VARIABLES, check=True)
        build = Path(work, "results/b")
        probe = next(build.rglob("logs/probe"))
        multiply(Path(shutil.move(probe, work)), probe, stages, ranks)
        size = sum(path.stat().st_size for path in probe.rglob("*.jsonl"))
        print(f"{ranks} ranks in {stages} stages, with {size / 1e9:.1f} GB of journals", flush=True)
        expect(build, f"pass: watched 20 updates of {50 * stages} trainable tensors on {ranks} ranks")
        plant(probe, wrong := ranks * 2 // 3)
        expect(build, f"it is wrong on rank {wrong}\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--judge"]:
        judged(Path(sys.argv[2]))
    else:
        main(*map(int, sys.argv[1:]))
