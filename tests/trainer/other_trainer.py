"""A trainer unlike the reference one: key=value flags, a batch per rank, steps from 0, a CSV from rank 0.

Every rank computes the whole batch, so the ranks need no sockets.
"""

import json
import os
import random
import sys
from pathlib import Path

BALLAST = b"x" * 2**24  # A process smaller than the runner has no known peak of memory.


def main():
    options = dict(argument.split("=", 1) for argument in sys.argv[1:])
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    batch = int(options["data.per_device"]) * size
    rows = [row / 50 for row in range(50)]
    per_epoch = -(-len(rows) // batch)
    state = {"step": 0, "weight": 3.0, "velocity": 0.0}
    if "load" in options:
        state = json.loads(Path(options["load"]).read_text())
        if options["bug"] == "velocity":
            state["velocity"] = 0.0

    lines = ["step,train/objective"]
    for step in range(state["step"], int(options["max_steps"])):
        epoch = 0 if options["bug"] == "shuffle" and size > 1 else step // per_epoch
        targets = random.Random(epoch).sample(rows, len(rows))[step % per_epoch * batch :][:batch]
        errors = [state["weight"] - target for target in targets]
        lines.append(f"{step},{sum(error**2 for error in errors) / len(errors)}")
        velocity = 0.5 * state["velocity"] + sum(errors) / len(errors)
        state = {"step": step + 1, "weight": state["weight"] - 0.1 * velocity, "velocity": velocity}

    if rank == 0:
        Path(os.environ["LOG"]).write_text(
            "\n".join(lines[:9] if options["bug"] == "short" else lines) + "\n"
        )
        if "save" in options:
            Path(options["save"]).write_text(json.dumps(state))


if __name__ == "__main__":
    main()
