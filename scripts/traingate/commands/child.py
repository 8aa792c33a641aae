"""Running builds and commands so that they end when we do."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from traingate.commands import main

# The `traingate` command, but its builds are not archived and notify nobody.
TRIAL = [sys.executable, "-P", "-m", "traingate.commands.child"]
TRIAL_RUN = [*TRIAL, "run"]


def call(
    command: list[str], folder: Path, output: IO[Any] | int, env: Mapping[str, str] | None = None
) -> int:
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
    ) as process:
        try:
            return process.wait()
        except BaseException:
            with suppress(ProcessLookupError):  # Not a kill: a build needs time to cancel its jobs.
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
            raise


def clean_up_on_termination() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], archive_when={"users": []}, notify=["true"]))
