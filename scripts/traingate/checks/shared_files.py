"""Cases that would be judged on the same files, of which only the last writer's survive."""

import os
from collections.abc import Iterator

from traingate.records.plan import PlannedCase, PlannedSuite


def shared_file_problems(suite: PlannedSuite) -> dict[str, str]:
    """By the id of each such case."""
    cases = {case["id"]: case for case in suite["cases"] if not case["skip"]}
    users: dict[str, set[str]] = {}
    for case_id, pattern, stage in _patterns(suite, cases):
        job = cases[case_id]["job"]
        for own in job["stages"] if job else []:
            if stage in (None, own["name"]):
                users.setdefault(os.path.normpath(os.path.join(own["cwd"], pattern)), set()).add(case_id)
    return {
        case_id: f"{len(ids)} cases would be judged on the same {path}; let each write under its case_dir"
        for path, ids in users.items()
        if len(ids) > 1
        for case_id in ids
    }


def _patterns(suite: PlannedSuite, cases: dict[str, PlannedCase]) -> Iterator[tuple[str, str, str | None]]:
    for case in cases.values():
        yield from (
            (case["id"], source["file"], source["stage"]) for source in case["sources"] if source["file"]
        )
    for check in suite["checks"]:
        pattern = check["options"].get("file") or check["options"].get("glob")
        if not check["skip"] and isinstance(pattern, str):
            yield from ((case_id, pattern, check["options"].get("stage")) for case_id in check["cases"])
