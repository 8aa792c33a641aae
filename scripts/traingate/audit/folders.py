"""Where, in a case's folder, the probe leaves its files."""

from pathlib import Path

FORMATS = (1, 2)  # of the probe's files. Since 2, a journal ends with its checksum.

# Stages: the trainer as it is; in the second layout; and with its weights moved by one unit of rounding.
MAIN, REFERENCE, TWIN = "main", "reference", "twin"


def probe_folder(case_folder: str | Path, stage: str) -> Path:
    return Path(case_folder, "logs", "probe", stage)


def replay_folder(case_folder: str | Path) -> Path:
    """It holds the user's data, so it lies apart from the logs, which people pass around."""
    return Path(case_folder, "work", ".replay")
