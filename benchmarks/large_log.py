"""Time and memory of extraction from a large log, against `grep -c` for the same lines.

One line in a hundred holds metrics.
"command" is `traingate extract` writing its CSV to a pipe; "detect" is the same with no format named;
"build" is what a build does, keeping every value.
Times are processor seconds, user and system, start-up included: the best of several runs with the log cached.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

PATTERN = r"step (?P<step>\d+) loss (?P<value>\S+)"
# The text that grep looks for, a line of metrics, and how many values it holds.
LOGS = {
    "pattern": (" loss ", "step {step} loss {loss:.6f}", 1),
    "key_value": ("loss=", "step={step} loss={loss:.6f} grad_norm={norm:.3e}", 2),
    "lbann": (
        "objective function",
        "model0 (instance 0) training epoch {step} objective function : {loss:.6g}",
        1,
    ),
    "megatron": (
        "lm loss",
        " iteration {step:8d}/ 9000000 | consumed samples: {step:12d} | "
        "elapsed time per iteration (ms): 1354.9 |"
        " learning rate: 3.750E-05 | global batch size:   256 | lm loss: {loss:.6E} | loss scale: 1.0 |"
        " grad norm: {norm:.3f} | number of skipped iterations:   0 | number of nan iterations:   0 |",
        9,
    ),
    "torchtitan": (
        "loss:",
        "[rank0]:[titan] 2025-03-01 10:00:07,123 - root - INFO - "
        "\x1b[31mstep: {step:2}  \x1b[32mloss: {loss:8.5f}  "
        "\x1b[38;2;180;60;0mgrad_norm: {norm:7.4f}  \x1b[36mmemory: 49.66GiB(52.28%)  \x1b[34mtps: 5,856  "
        "\x1b[36mtflops: 339.16  \x1b[35mmfu: 34.29%\x1b[39m",
        6,
    ),
    "huggingface": (
        "'loss':",
        "{{'loss': {loss:.4f}, 'grad_norm': {norm}, 'learning_rate': 4.7e-05, 'epoch': 0.17}}",
        4,
    ),
    "keras": (
        " loss:",
        "Epoch {step}/900000\n701/701 - 36s - 49ms/step - "
        "accuracy: {norm:.4f} - loss: {loss:.4f} - val_loss: 0.3497",
        3,
    ),
    "paddle": (
        "loss:",
        "2025-03-01 10:00:07 [INFO]\t[TRAIN] epoch: 1, iter: {step}/900000, loss: {loss:.4f}, lr: 0.000426, "
        "batch_cost: {norm:.4f}, reader_cost: 0.00062, ips: 15.5057 samples/sec | ETA 00:00:01",
        6,
    ),
    "mlperf": (
        ":::MLLOG",
        ':::MLLOG {{"namespace": "", "time_ms": 1600000000000, "event_type": "POINT_IN_TIME", '
        '"key": "eval_error", '
        '"value": {norm}, "metadata": {{"file": "train.py", "lineno": 212, "epoch_num": {step}}}}}',
        1,
    ),
    "tf_cnn_benchmarks": ("images/sec", "{step}\timages/sec: 357.5 +/- 7.6 (jitter = 15.8)\t{loss:.3f}", 3),
}
OTHER_LINES = [
    "node{0:03d}:{1}:{1} [3] NCCL INFO Channel 02/0 : 3[3] -> 4[4] via P2P/IPC/read, ring on device {0}",
    "[2025-03-01 10:{0:02d}:07,{1}] [INFO] [loader.py:212] prefetched shard {1} of the dataset in {0} ms",
    "WARNING: worker {0} waited {1} us for its input queue; consider more readers or a faster file system",
]
BUILD = """
import sys
from pathlib import Path
from traingate.checks.alarms import extract_with_alarms
log, format, pattern = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
source = dict(name="loss" if pattern else None, pattern=pattern, format=format, file=None, stage=None,
              rename={}, scale=1, expect={})
record = dict(status="ok", stages=[dict(name="main", logs=[dict(path=log.name, rank=0, server=False)])])
job = dict(stages=[dict(name="main", ranks=1, roles={})])
found = extract_with_alarms(log.parent, job, record, [source])
print(sum(len(series["values"]) for series in found["stages"]["main"]))
"""


def write_log(path: Path, line: str, megabytes: int) -> int:
    """Returns the number of steps."""
    chance = random.Random(0)
    fillers = [
        "".join(
            chance.choice(OTHER_LINES).format(chance.randrange(60), chance.randrange(10**5)) + "\n"
            for _ in range(99)
        )
        for _ in range(50)
    ]
    step = size = 0
    with path.open("w") as log:
        while size < megabytes * 10**6:
            step += 1
            metrics = line.format(step=step, loss=chance.uniform(1, 9), norm=chance.random())
            size += log.write(f"{chance.choice(fillers)}{metrics}\n")
    return step


def measure(command: list[str], runs: int) -> tuple[float, float, int]:
    """Seconds, peak MB, and the count that it prints or its number of rows."""
    best, peak = float("inf"), 0.0
    for _ in range(runs):
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            first, rows = process.stdout.readline(), 0
            while block := process.stdout.read(2**16):
                rows += block.count(b"\n")
            usage = os.wait4(process.pid, 0)[2]
        best, peak = min(best, usage.ru_utime + usage.ru_stime), max(peak, usage.ru_maxrss / 1024)
    return best, peak, rows or int(first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--log", choices=LOGS, action="append", help="by default all")
    arguments = parser.parse_args()
    print("log               reader    values  seconds   grep  ratio   MB")
    for name in arguments.log or LOGS:
        text, line, per_step = LOGS[name]
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "train.log")
            steps = write_log(log, line, arguments.megabytes)
            grep, _, lines = measure(["grep", "-c", text, str(log)], arguments.runs)
            assert lines == steps
            how = ["--pattern", PATTERN] if name == "pattern" else ["--format", name]
            source = ["", PATTERN] if name == "pattern" else [name, ""]
            for reader, command in (
                ("command", [sys.executable, "-m", "traingate", "extract", str(log), *how]),
                *(
                    [("detect", [sys.executable, "-m", "traingate", "extract", str(log)])]
                    * (name != "pattern")
                ),
                ("build", [sys.executable, "-c", BUILD, str(log), *source]),
            ):
                seconds, peak, values = measure(command, arguments.runs)
                assert values == steps * per_step, f"read {values} of {steps * per_step} values"
                print(
                    f"{name:17} {reader:8}{values:8}{seconds:9.2f}{grep:7.2f}{seconds / grep:7.1f}{peak:5.0f}"
                )


if __name__ == "__main__":
    main()
