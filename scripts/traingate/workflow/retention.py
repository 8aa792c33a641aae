"""Deletes the oldest build folders beyond `keep_builds`."""

import sys
from pathlib import Path

from traingate.records.plan import Plan
from traingate.records.results_folder import built_as, remove_build
from traingate.workflow.claims import read_claims

_SIGNS = ("plan.json", "startup_error.txt")


def prune(plan: Plan) -> None:
    keep = plan["settings"]["keep_builds"]
    if not keep:
        return
    current = Path(plan["folder"])
    results = current.parent
    archive = Path(plan["settings"]["archive_dir"]).resolve()
    # A dead call's claim counts too: its jobs may still be writing.
    spared = {claim["build"] for claim in read_claims(results)} | {(results / "latest").resolve().name}
    builds = {folder: made for folder in results.iterdir() if folder != current and (made := _made(folder))}
    for folder in sorted(builds, key=lambda build: builds[build], reverse=True)[keep - 1 :]:
        if folder.name in spared or archive.is_relative_to(folder.resolve()):
            continue
        try:
            remove_build(folder)
        except OSError as error:
            print(f"traingate: warning: could not delete {folder}: {error}", file=sys.stderr)


def _made(folder: Path) -> float | None:
    """When a build was last planned; None for anything else, such as a copy that someone keeps."""
    try:
        if folder.is_symlink() or built_as(folder) != folder.name:
            return None
        return next(((folder / sign).stat().st_mtime for sign in _SIGNS if (folder / sign).is_file()), None)
    except OSError:
        return None
