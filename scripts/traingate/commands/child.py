"""Running builds and commands so that they end when we do."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from traingate.errors import UserError
from traingate.records.redaction import redacted

TRIAL_RUN = [sys.executable, "-P", "-m", "traingate.commands.child"]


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


def _trial_run(words: list[str]) -> int:
    """`traingate run` for calibrate and bisect, whose builds are not archived and notify nobody."""
    from traingate.commands import run_command

    parser = argparse.ArgumentParser(prog="traingate run", allow_abbrev=False)
    run_command.add_arguments(parser)
    arguments = run_command.parse(parser, words)
    arguments.archive_when, arguments.notify = {"users": []}, ["true"]
    try:
        return run_command.main(arguments)
    except (UserError, OSError) as error:
        print(redacted(f"traingate: {error}"), file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(_trial_run(sys.argv[1:]))
