"""Aiming a failed build's suite and site at the work tree in place of the user's checkout."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from traingate.archive.layout import tier_folder
from traingate.archive.reading import builds_before
from traingate.commands.bisect.target import Target
from traingate.config.load_site import LoadedSite, load_site
from traingate.errors import UserError
from traingate.records.files import write_text
from traingate.records.git import try_git
from traingate.records.plan import Plan
from traingate.records.summary import Summary
from traingate.records.text import decode


class Aim:
    def __init__(self, build: Summary, target: Target, repository: Path, scratch: Path) -> None:
        self.build, self.target, self.repository, self.scratch = build, target, repository, scratch
        self.suite = next(suite for suite in build["suites"] if suite["name"] == target.suite)
        self.file = Path(self.suite["file"])
        if not self.file.is_file():
            raise UserError(f"{self.file}: the suite is not where the build {build['build']} had it")
        self.programs = {p for c in self.suite["cases"] if c["id"] in target.cases for p in c["programs"]}

    def run_arguments(self, plan: Plan | None, overrides: list[str], others: list[str]) -> list[str]:
        """The failed build's plan, if its folder still exists, supplies what that call had set."""
        settings = plan["settings"] if plan else {"site": None, "set": {}, "trainer_args": []}
        unused = [
            k
            for s in (plan["suites"] if plan else [])
            if s["name"] == self.target.suite
            for k in s["unused_overrides"]
        ]
        earlier = [f"{key}={value}" for key, value in settings["set"].items() if key not in unused]
        site = load_site(settings["site"] or self.build["site"], [self.file])
        return [
            str(self._moved(self.file)),
            f"--tier={self.build['tier']}",
            f"--site={self._site_copy(site)}",
            *(f"--set={self._redirected(assignment)}" for assignment in earlier + overrides),
            *others,
            "--",
            *settings["trainer_args"],
        ]

    def todays_files(self) -> dict[str, str]:
        """The suite and its table as they are now, so that every commit meets the same test."""
        tables = [
            self.file.parent / check["table"]["file"]
            for check in self.suite["checks"]
            if check["name"] == self.target.check and "table" in check
        ]
        return {
            str(moved): self._redirected(decode(path.read_bytes()))
            for path in {self.file, *tables}
            if (moved := self._moved(path)) != path and path.is_file()
        }

    def link_the_past(self, archive: Path) -> None:
        """A history check needs the builds from before its failure began. The archive is only read."""
        site, tier = self.build["site"], self.build["tier"]
        folder = tier_folder(self.scratch / "past", site, tier)
        folder.mkdir(parents=True)
        if not any(
            c["name"] == self.target.check and c.get("against") in ("history", "baseline")
            for c in self.suite["checks"]
        ):
            return
        builds = builds_before(archive, site, tier, self.build["started"])
        names = [unquote(build.name) for build in builds]
        first = names.index(self.target.since) + 1 if self.target.since in names else 0
        if self.target.last_good in names:  # A small change begins before its check fails.
            first = names.index(self.target.last_good)
        for build in builds[first:]:
            (folder / build.judgings[0].name).symlink_to(build.judgings[0])
        for shared in (tier_folder(archive, site, tier) / name for name in ("accepted", "baselines")):
            if shared.exists():
                (folder / shared.name).symlink_to(shared)

    def _site_copy(self, site: LoadedSite) -> str:
        if site.file is None:
            return site.name
        home, data = site.file.parent, json.loads(self._redirected(json.dumps(site.document.data)))

        def moved(declared: Any) -> Any:
            if isinstance(declared, dict):
                return {suites: moved(path) for suites, path in declared.items()}
            path = Path(os.path.normpath(home / os.path.expandvars(os.path.expanduser(str(declared)))))
            return str(self._moved(path))

        for owner in filter(None, [data, *(data.get("variants") or {}).values()]):
            if owner.get("executable"):
                # The build command need only make the executable of the failing variant.
                owner.update(executable=moved(owner["executable"]), optional=True)
        copy = self.scratch / "site" / f"{site.name}.yaml"
        write_text(copy, json.dumps(data, ensure_ascii=False))
        return str(copy)

    def _moved(self, path: Path) -> Path:
        real = path.parent.resolve() / path.name
        installed = any((folder / "pyvenv.cfg").exists() for folder in real.parents)
        if real.is_relative_to(self.repository) and not real.is_relative_to(self.scratch) and not installed:
            return self.scratch / "tree" / real.relative_to(self.repository)
        return path

    def _redirected(self, text: str) -> str:
        """Absolute paths of the repository's programs are moved; data and environments stay."""
        for program in self.programs:
            moved = str(self._moved(Path(program))).replace("\\", r"\\")
            text = re.sub(rf"(?<![\w./-]){re.escape(program)}(?![\w./-])", moved, text)
        return text


def find_repository(suite_file: Path, bad: str) -> Path:
    """That of the current folder if it knows the bad commit, else the suite's."""
    roots = [
        try_git(folder, "rev-parse", "--show-toplevel")
        for folder in (Path.cwd(), suite_file.parent)
        if folder.is_dir()
    ]
    known = [Path(root) for root in roots if root]
    if not known:
        raise UserError("neither this folder nor the suite is in a git repository")
    return next(
        (root for root in known if try_git(root, "cat-file", "-t", "--end-of-options", bad)), known[0]
    )
