"""What a check keeps of one build, to compare later builds with. Its content is the check's own affair.

ARCHIVE/builds/SITE/TIER/baselines/SUITE/CHECK/STARTED+BUILD+JUDGED+first.json, or +changed.json
"""

import re
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from traingate.archive.layout import names_in, safe_name, stamp, tier_folder, unique_suffix
from traingate.archive.lookback import Lookback
from traingate.archive.matching import Axes, cell, experiment_of, kept_as, one_sided
from traingate.archive.news import check_outcome
from traingate.archive.reading import read_file
from traingate.errors import UserError
from traingate.records.files import write_json
from traingate.records.summary import CheckResult, Params, SuiteResult, Summary, describe


def store_baselines(archive: Path, summary: Summary) -> None:
    """A pass never becomes the baseline, or drift could creep. A changed one waits to be accepted."""
    home = tier_folder(archive, summary["site"], summary["tier"])
    for suite in summary["suites"] if summary["complete"] else []:
        for check in suite["checks"]:
            if "baseline" in check and (
                "first" in check or "lost" in check or check_outcome(check) == "fail"
            ):
                role = "first" if "first" in check else "changed"
                name = "+".join(
                    [stamp(summary["started"]), safe_name(summary["build"]), unique_suffix(), role]
                )
                own = kept_as(suite["name"], experiment_of(suite))
                folder = _folder(home, own, check["name"], check["params"])
                write_json(folder / f"{name}.json", {"baseline": check["baseline"]})


class Baselines:
    def __init__(self, look: Lookback) -> None:
        self.look, self._now = look, stamp(look.started)
        self._restarts = {own: look.restarts(own) for own in (look.experiment, "")}

    def read(self, check: str, params: Params) -> tuple[str, dict[str, Any]] | None:
        """The build and baseline that were last accepted, or else the first. None if that file is absent.

        An experiment with none of its own has the plain suite's.
        """
        for experiment, restarts in self._restarts.items():
            cells = self._cells(params)
            files = self._files(experiment, check, cells)
            keys = [(check, cell(own)) for own in cells]
            accepted = [start for start, *key in restarts if tuple(key) in keys and start < self._now]
            firsts = [file.name.partition("+")[0] for file in files if file.stem.endswith("+first")]
            if not (wanted := max(accepted) if accepted else min(firsts, default=None)):
                continue
            if not (judgings := [file for file in files if file.name.partition("+")[0] == wanted]):
                return None
            baseline = read_file(judgings[-1]).get("baseline")
            if not isinstance(baseline, dict):
                raise UserError(f"{judgings[-1]}: damaged, it holds no baseline")
            return unquote(judgings[-1].name.split("+")[1]), baseline
        return None

    def exist(self, check: str, params: Params) -> bool:
        return any(self._files(experiment, check, self._cells(params)) for experiment in self._restarts)

    def _files(self, experiment: str, check: str, cells: list[Params]) -> list[Path]:
        home = tier_folder(self.look.archive, self.look.site, self.look.tier)
        suites = [kept_as(name, experiment) for name in self.look.names]
        files = [file for own in cells for file in _files(home, suites, check, own) if file.name < self._now]
        return sorted(files, key=lambda file: file.name)

    def _cells(self, params: Params) -> list[Params]:
        """This cell as each earlier matrix had it."""
        cells = [params]
        for axes in self._earlier_axes if self._has_other_matrices else ():
            own = {axis: params.get(axis, values[0]) for axis, values in axes.items() if values}
            implied = one_sided(axes, self.look.axes)
            if cell(own) - implied == cell(params) - implied and own not in cells:
                cells.append(own)
        return cells

    @cached_property
    def _has_other_matrices(self) -> bool:
        """By the folders' names, since reading every build of a long history takes a while."""
        home = tier_folder(self.look.archive, self.look.site, self.look.tier) / "baselines"
        suites = [safe_name(kept_as(name, own)) for name in self.look.names for own in self._restarts]
        folders = (unquote(name) for suite in suites for name in names_in(home / suite))
        return any(re.findall(r" ([^ =]+)=", name) != sorted(self.look.axes) for name in folders)

    @cached_property
    def _earlier_axes(self) -> list[Axes]:
        return list({repr(run.suite["axes"]): run.suite["axes"] for run in self.look.runs()}.values())


def require_baseline(archive: Path, build: Summary, suite: SuiteResult, check: CheckResult) -> None:
    home = tier_folder(archive, build["site"], build["tier"])
    files = _files(home, [kept_as(suite["name"], experiment_of(suite))], check["name"], check["params"])
    if not any(file.name.startswith(stamp(build["started"])) for file in files):
        raise UserError(
            f"{archive}: the build {build['build']} left no baseline of {check['name']} to accept"
        )


def _folder(home: Path, suite: str, check: str, params: Params) -> Path:
    return (
        home / "baselines" / safe_name(suite) / safe_name(f"{check} {describe(dict(sorted(params.items())))}")
    )


def _files(home: Path, suites: list[str], check: str, params: Params) -> list[Path]:
    folders = [_folder(home, suite, check, params) for suite in suites]
    return [folder / name for folder in folders for name in names_in(folder) if name.count("+") == 3]
