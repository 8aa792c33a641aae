"""The state of the files that a command may read without naming them: tracked ones, and Python modules."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from pathlib import Path

from traingate.config.load_site import LoadedSite
from traingate.config.load_suite import LoadedSuite
from traingate.config.settings import Settings
from traingate.plan.programs import Programs
from traingate.records.git import try_git
from traingate.records.origin import signature
from traingate.records.plan import PlannedSuite

MOST_FILES = 10_000


_SUBMODULE = "160000"


class TrackedFiles:
    """Less the gate's own files, so that a new tolerance or expected value trains nothing again."""

    def __init__(self, settings: Settings, site: LoadedSite) -> None:
        self._folders = tuple(
            os.path.realpath(own) + os.sep for own in (settings.results, settings.archive_dir)
        )
        self._own = {os.path.realpath(file) for file in (*settings.plugins, str(site.file))}
        self._root, self._contents, self._digest = cache(_root), cache(_contents), cache(self._hash)

    def digest(self, suite: LoadedSuite, folders: Iterable[str]) -> str:
        """Of the checkouts that hold the suite and these folders. Empty if there is none."""
        places = [str(suite.file.parent), *(own for own in folders if not own.startswith(self._folders))]
        roots = frozenset(filter(None, map(self._root, places)))
        tables = (
            table for check in suite.model.checks if isinstance(table := getattr(check, "table", None), str)
        )
        return self._digest(roots, suite.file, tuple(tables)) if roots else ""

    def _hash(self, roots: frozenset[str], file: Path, tables: tuple[str, ...]) -> str:
        patterns = [file.name, *(re.sub(r"\{\{.*?\}\}", "*", table) for table in tables)]
        if file.parent.name == "suites":
            patterns += ["*.yaml", "../sites/*", "../expected/*"]
        home = re.sub(r"[*?[]", r"[\g<0>]", os.path.realpath(file.parent))
        patterns = [os.path.normpath(os.path.join(home, pattern)) for pattern in patterns]

        def is_own(path: str) -> bool:
            return any(fnmatchcase(path, p) and path.count(os.sep) == p.count(os.sep) for p in patterns)

        digest = hashlib.sha256()
        for root in sorted(roots):
            for path, content in self._contents(root).items():
                if not (path in self._own or path.startswith(self._folders) or is_own(path)):
                    digest.update(os.fsencode(f"{path[len(root) :]}\0{content}\0"))
        return digest.hexdigest()[:12]


def _root(folder: str) -> str | None:
    return _git(folder, "rev-parse", "--show-toplevel")


def _contents(root: str) -> dict[str, str]:
    """A hash for each path. Git knows those of the files that were not edited."""
    found = {}
    for entry in filter(None, (_git(root, "ls-files", "--stage", "-z") or "").split("\0")):
        about, _, name = entry.partition("\t")
        found[path := os.path.join(root, name)] = about
        if about.startswith(_SUBMODULE) and os.path.exists(os.path.join(path, ".git")):
            found |= _contents(path)
    for name in filter(None, (_git(root, "ls-files", "--modified", "-z") or "").split("\0")):
        found[os.path.join(root, name)] = signature(os.path.join(root, name))
    return found


def _git(folder: str, *arguments: str) -> str | None:
    try:
        return try_git(Path(folder), *arguments)
    except OSError:  # There is no such folder, or no git.
        return None


def describe_origins(
    suites: list[PlannedSuite],
    loaded: list[LoadedSuite],
    programs: Programs,
    tracked: TrackedFiles,
    plugins: list[str],
) -> None:
    """Tells each job about the code around it and the files that it reads, for the record of its origin."""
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
