"""Where, in a case's folder, the probe leaves its files."""

from pathlib import Path

FORMAT = 1  # of every file

# The stages of an audit: the trainer as it is; with dropout off; as one process; and that with noise added.
MAIN, RECORDED, REFERENCE, TWIN = "main", "recorded", "reference", "twin"


def probe_folder(case_folder: str | Path, stage: str) -> Path:
    return Path(case_folder, "logs", "probe", stage)


def replay_folder(case_folder: str | Path) -> Path:
    """It holds the user's data, so it lies apart from the logs, which people pass around."""
    return Path(case_folder, "work", ".replay")
