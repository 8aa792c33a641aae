"""What each job is told about its surroundings, for the record of its origin."""

import glob
import hashlib
import os
from collections.abc import Iterator
from functools import cache
from itertools import islice

from traingate.config.load_suite import LoadedSuite
from traingate.plan.programs import Programs
from traingate.plan.tracked import TrackedFiles
from traingate.records.plan import PlannedSuite

MOST_FILES = 10_000


def describe_origins(
    suites: list[PlannedSuite],
    loaded: list[LoadedSuite],
    programs: Programs,
    tracked: TrackedFiles,
    plugins: list[str],
) -> None:
    cases = [
        (own, case, job)
        for suite, own in zip(suites, loaded, strict=True)
        for case in suite["cases"]
        if (job := case["job"])
    ]
    # A script that a command names is in that case's fingerprint, and a plugin trains nothing.
    apart = {*plugins, *(path for *_, job in cases for path in job["programs"])}

    @cache
    def digest(folder: str) -> str:
        paths = sorted(set(islice(_python_files(folder), MOST_FILES)) - apart)
        hashes = (file["sha256"] for file in map(programs.file, paths) if file)
        return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]

    for suite, case, job in cases:
        if case["skip"]:
            continue
        folders = {os.path.dirname(path) for path in job["programs"] if path.endswith(".py")}
        job["code"] = "".join(map(digest, sorted(folders)))
        places = {*map(os.path.dirname, job["programs"]), *(stage["cwd"] for stage in job["stages"])}
        job["code"] += tracked.digest(suite, places)
        patterns = {source["file"] for source in case["sources"] if source["file"]}
        job["reads"] = sorted(
            os.path.join(glob.escape(cwd), pattern.replace("{stage}", "*").replace("{rank}", "[0-9]*"))
            for cwd in {stage["cwd"] for stage in job["stages"]}
            for pattern in patterns
        )


def _python_files(folder: str) -> Iterator[str]:
    """What a script in this folder may import, whether git tracks it or not."""
    for parent, children, names in os.walk(folder):
        found = sorted(name for name in names if name.endswith(".py"))
        children[:] = sorted(filter(str.isidentifier, children)) if found else []
        yield from (os.path.join(parent, name) for name in found)
