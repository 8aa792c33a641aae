"""How long cases usually take."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from traingate.archive.layout import list_builds
from traingate.archive.reading import read_build
from traingate.errors import UserError

LATEST = 5


def case_seconds(archive: Path, site: str, tier: str | None = None) -> dict[tuple[str, str], float]:
    """The median over the latest builds, by suite and case id. A crash says nothing about a full run."""
    seen: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    builds = []
    with suppress(UserError):  # These only order the jobs. The report says what could not be read.
        builds = list_builds(archive, site, tier)
    for build in builds[:LATEST]:
        summary = read_build(build, [])
        for suite in summary["suites"] if summary else []:
            for case in suite["cases"]:
                if case["status"] in ("ok", "timeout") and case["seconds"] is not None:
                    seen[suite["name"], case["id"]].append(case["seconds"])
    return {key: sorted(seconds)[len(seconds) // 2] for key, seconds in seen.items()}
