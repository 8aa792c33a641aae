"""`traingate.load`: a build, or an archive's history, as pandas tables."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from traingate.archive.layout import list_builds
from traingate.archive.reading import read_judging, reading_many
from traingate.errors import UserError

_BUILD = ["build", "started", "site", "tier", "commit", "suite"]
_CASE = ["case", "status", "reason", "ranks", "nodes", "seconds", "peak_memory_mb"]
_CHECK = ["case", "name", "kind", "metric", "verdict", "message", "value", "first_step", "phase", "tensors"]
_VALUE = ["case", "stage", "metric", "step", "rank", "instance", "value"]
_RANK = ["case", "stage", "rank", "host"]
_ERROR = ["case", "check", "tensor", "update", "error", "tolerance"]
_WHOLE_NUMBERS = ("ranks", "first_step", "step", "rank", "update")

Row = tuple[Any, ...]  # a table's own columns, and last the axes' values


@reading_many()
def load(path: str | os.PathLike[str]) -> "Tables":
    """`path` is a build's folder, such as results/latest, or an archive."""
    folder = Path(path).expanduser().resolve()
    if (folder / "summary.json").is_file():
        return Tables(list(_suites(folder / "summary.json")), folder)
    if builds := list_builds(folder):
        return Tables([suite for build in reversed(builds) for suite in _suites(build.judgings[0])], None)
    raise UserError(f"{path}: is neither a build's folder, such as results/latest, nor an archive")


class _Suite(NamedTuple):
    """What the tables need of one suite in one build. Years of whole builds would fill the memory."""

    head: tuple[Any, ...]
    cases: list[Row]
    checks: list[Row]
    values: list[dict[str, float | None]]  # of each case
    hosts: list[dict[str, list[str]]]


def _suites(path: Path) -> Iterator[_Suite]:
    build: Mapping[str, Any] = read_judging(path)
    for suite in build["suites"]:
        cases = suite["cases"]
        yield _Suite(
            (*map(build.get, _BUILD[:-1]), suite["name"]),
            [(case["id"], *map(case.get, _CASE[1:]), case["params"]) for case in cases],
            [(next(iter(c["cases"]), None), *map(c.get, _CHECK[1:]), c["params"]) for c in suite["checks"]],
            [case["values"] for case in cases],
            [case.get("hosts", {}) for case in cases],
        )


@dataclass(repr=False)
class Tables:
    """Every row starts with its build and suite, and ends with a column for each axis."""

    _suites: list[_Suite]
    _folder: Path | None  # None for an archive

    @cached_property
    def cases(self) -> pd.DataFrame:
        return self._table(_CASE, lambda suite: suite.cases)

    @cached_property
    def checks(self) -> pd.DataFrame:
        return self._table(_CHECK, lambda suite: suite.checks)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Every value of a build. An archive keeps only each metric's last, as the mean over ranks."""
        if self._folder is None:
            return self._table(_VALUE, _last_values).astype({"value": float})
        if not (path := self._folder / "metrics.csv").is_file():
            raise UserError(f"{self._folder}: has no metrics yet; `traingate report` judges what there is")
        return self._joined(path, _VALUE)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Where each rank of a build ran. An archive keeps only each case's `nodes`."""
        return self._table(_RANK, _hosts)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """What the probe compared in a build, by tensor and update. An archive keeps none."""
        if self._folder is None or not (path := self._folder / "errors.csv").is_file():
            return self._table(_ERROR, lambda _: [])
        return self._joined(path, _ERROR)

    def _joined(self, path: Path, columns: list[str]) -> pd.DataFrame:
        cases = self._table(["case"], lambda suite: [(case[0], case[-1]) for case in suite.cases])
        joined = _read(path, ["suite", *columns]).merge(cases, on=["suite", "case"])
        return joined[list(dict.fromkeys([*_BUILD, *columns, *cases.columns]))]

    @reading_many()
    def _table(self, columns: list[str], rows_of: Callable[[_Suite], list[Row]]) -> pd.DataFrame:
        groups = [rows_of(suite) for suite in self._suites]
        rows = [row for group in groups for row in group]
        heads = pd.DataFrame([suite.head for suite in self._suites], columns=_BUILD)
        heads["started"] = pd.to_datetime(heads["started"], format="ISO8601", utc=True)
        heads = heads.loc[heads.index.repeat([len(group) for group in groups])].reset_index(drop=True)
        own = pd.DataFrame(rows, columns=[*columns, "params"])
        taken = {*_BUILD, *_CASE, *_CHECK, *_VALUE, *_RANK, *_ERROR}
        axes = pd.DataFrame(list(own.pop("params"))).rename(
            columns={axis: f"matrix.{axis}" for axis in taken}
        )
        own = own.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in columns})
        return pd.concat([heads, own, axes], axis="columns")


def _last_values(suite: _Suite) -> list[Row]:
    return [
        (case[0], None, metric, None, None, None, value, case[-1])
        for case, values in zip(suite.cases, suite.values, strict=True)
        for metric, value in values.items()
    ]


def _hosts(suite: _Suite) -> list[Row]:
    return [
        (case[0], stage, rank, host, case[-1])
        for case, stages in zip(suite.cases, suite.hosts, strict=True)
        for stage, hosts in stages.items()
        for rank, host in enumerate(hosts)
    ]


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    numbers = dict.fromkeys(_WHOLE_NUMBERS, "Int64") | dict.fromkeys(
        ("value", "error", "tolerance"), "float64"
    )
    texts = [name for name in columns if name not in numbers]
    table = pd.read_csv(
        path,
        usecols=columns,
        dtype={name: numbers.get(name, "str") for name in columns},
        keep_default_na=False,
        na_values={"instance": [""], **{name: ["nan", ""] for name in numbers}},
    )
    for name in texts:  # The file guards text that a spreadsheet would take for a formula.
        guarded = (text for text in table[name].dropna().unique() if re.match(r"'\s*[-=+@\t\r]", text))
        if plain := {text: text[1:] for text in guarded}:
            table[name] = table[name].replace(plain)
    return table
