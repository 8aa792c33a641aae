"""Where each rank stood when a probed run stopped moving."""

import json
import os
from typing import Any

from traingate.audit.findings import spans
from traingate.audit.folders import FORMATS, probe_folder
from traingate.records.job import Job, Record

_FRAMES, _GROUPS = 6, 4


def describe_hang(job: Job, record: Record) -> str:
    """Lines to follow a timeout's reason; none if the probe was off. The odd rank comes first."""
    hung = [one for one in record["stages"] if one.get("status") == "timeout" and not one.get("may_fail")]
    names = [one["name"] for one in hung[:1] or record["stages"][-1:]]
    if not (stage := next((stage for stage in job["stages"] if stage["name"] in names), None)):
        return ""
    folder, ranks = probe_folder(job["folder"], stage["name"]), stage["ranks"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for path in folder.glob("rank*.stack.json"):
        try:
            note = json.loads(path.read_text())
            if note["format"] in FORMATS:
                groups.setdefault(_place(note), []).append(note)
        except (OSError, ValueError, LookupError, TypeError):
            continue  # The rank is then listed as having left no stack.
    ordered = sorted(groups.items(), key=lambda group: _oddness(group[1]))
    lines = [
        f"{spans('rank', [note['rank'] for note in notes])} {place}" for place, notes in ordered[:_GROUPS]
    ]
    if ordered[_GROUPS:]:
        lines.append(f"the others stand at {len(ordered) - _GROUPS} more places; see {folder}")
    absent = set(range(ranks)) - {note["rank"] for notes in groups.values() for note in notes}
    if groups and absent:
        lines.insert(0, f"{spans('rank', absent)} left no stack: ended, still moving, or not yet training")
    return "".join(f"\n{line}" for line in lines)


def _oddness(notes: list[dict[str, Any]]) -> tuple[int, int, bool, int]:
    """The fewest; then those furthest behind, for whom the others wait."""
    waits = any("/torch/distributed/" in frame[0] for frame in notes[0]["stack"])
    return len(notes), notes[0]["collectives"] or 0, waits, min(note["rank"] for note in notes)


def _place(note: dict[str, Any]) -> str:
    words = f"after {note['updates']} updates"
    if note["collectives"] is not None:
        words += f" and {note['collectives']} collectives" + (
            f", the last {note['last']}" if note["last"] else ""
        )
    stack = note["stack"]
    own = [frame for frame in stack if "-packages/" not in frame[0]][-_FRAMES // 2 :]
    shown = [frame for index, frame in enumerate(stack) if frame in own or index >= len(stack) - _FRAMES // 2]
    frames = [f"\n    {name} ({os.path.basename(file)}:{line})" for file, line, name in reversed(shown)]
    return f"{words}:{''.join(frames)}"
