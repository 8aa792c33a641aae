"""Which files a source reads in a stage."""

import os
from pathlib import Path
from typing import NamedTuple

from traingate.errors import UserError
from traingate.extract.part import Part
from traingate.records.case_files import inherited_bytes, matching_files, refuse_unless_own
from traingate.records.job import Job, Record, StageRecord
from traingate.records.series import Source


class Input(NamedTuple):
    parts: list[Part]  # read as one series; only event files come several at a time
    rank: int | None
    label: str  # tells its series from another input's
    is_server: bool = False


def output_of(stage: StageRecord, folder: Path) -> list[Input]:
    """The other logs are those of hooks and launchers."""
    return [
        Input([Part(folder / log["path"])], log["rank"], Path(log["path"]).name, log["server"])
        for log in stage["logs"]
        if log["rank"] is not None or log["server"]
    ]


def inputs_of(source: Source, stage: StageRecord, folder: Path, job: Job, record: Record) -> list[Input]:
    if (pattern := source["file"]) is None:
        return output_of(stage, folder)
    cwd = next(planned["cwd"] for planned in job["stages"] if planned["name"] == stage["name"])
    inputs: dict[tuple[str, int | None], Input] = {}
    for name, rank in matching_files(pattern, cwd, stage["name"]):
        path = Path(cwd, name)
        for file in event_files(path) if path.is_dir() else [path]:
            refuse_unless_own(file, folder / "work", record, stage["name"])
            label = (os.path.dirname(name) or ".") if "tfevents" in file.name and file == path else name
            parts = inputs.setdefault((os.path.normpath(label), rank), Input([], rank, label)).parts
            if (part := Part(file, inherited_bytes(file, record))) not in parts:
                parts.append(part)
    if not inputs:
        raise UserError(f"no file matches {pattern.replace('{stage}', stage['name'])!r} in {cwd}")
    return list(inputs.values())


def event_files(folder: Path) -> list[Path]:
    paths = (folder / name for name, _ in matching_files("*tfevents*", str(folder), ""))
    return [path for path in paths if not path.is_dir()]
