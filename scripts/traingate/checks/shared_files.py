"""Cases that would be judged on the same files, of which only the last writer's survive."""

import os
from collections.abc import Iterator

from traingate.records.plan import PlannedCase, PlannedSuite


def shared_file_problems(own: PlannedSuite, suites: list[PlannedSuite]) -> dict[str, str]:
    """By the id of each such case of `own`. The other case may be in any suite of the build."""
    users: dict[str, set[tuple[str, str]]] = {}
    for suite in suites:
        cases = {case["id"]: case for case in suite["cases"] if not case["skip"]}
        for case_id, pattern, wanted in _patterns(suite, cases):
            job = cases[case_id]["job"]
            for stage in job["stages"] if job else []:
                if wanted in (None, stage["name"]):
                    path = os.path.normpath(os.path.join(stage["cwd"], pattern))
                    users.setdefault(path, set()).add((suite["name"], case_id))
    return {
        case_id: f"{len(keys)} cases would be judged on the same {path}; let each write under its case_dir"
        for path, keys in users.items()
        if len(keys) > 1
        for name, case_id in keys
        if name == own["name"]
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
