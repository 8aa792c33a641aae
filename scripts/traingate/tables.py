"""`traingate.load`: a build, or an archive's history, as pandas tables."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from traingate.archive.layout import list_builds
from traingate.archive.reading import read_judging
from traingate.errors import UserError
from traingate.records.summary import Params, Summary

_BUILD = ["build", "started", "site", "tier", "commit", "suite"]
_CASE = ["case", "status", "reason", "ranks", "nodes", "seconds", "peak_memory_mb"]
_CHECK = ["case", "name", "kind", "metric", "verdict", "message", "value", "first_step", "phase", "tensors"]
_VALUE = ["case", "stage", "metric", "step", "rank", "instance", "value"]
_RANK = ["case", "stage", "rank", "host"]
_ERROR = ["case", "check", "tensor", "update", "error", "tolerance"]
_WHOLE_NUMBERS = ("ranks", "first_step", "step", "rank", "update")

Row = dict[str, Any]


def load(path: str | os.PathLike[str]) -> "Tables":
    """`path` is a build's folder, such as results/latest, or an archive."""
    folder = Path(path).expanduser().resolve()
    if (folder / "summary.json").is_file():
        return Tables([read_judging(folder / "summary.json")], folder)
    if builds := list_builds(folder):
        return Tables([read_judging(build.judgings[0]) for build in reversed(builds)], None)
    raise UserError(f"{path}: is neither a build's folder, such as results/latest, nor an archive")


@dataclass(repr=False)
class Tables:
    """Every row starts with its build and suite, and ends with a column for each axis."""

    _builds: list[Summary]
    _folder: Path | None  # None for an archive

    @cached_property
    def cases(self) -> pd.DataFrame:
        return _table(_CASE, ({**row, "case": row["id"]} for row in self._rows("cases")))

    @cached_property
    def checks(self) -> pd.DataFrame:
        return _table(
            _CHECK, ({**row, "case": next(iter(row["cases"]), None)} for row in self._rows("checks"))
        )

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Every value of a build. An archive keeps only each metric's last, as the mean over ranks."""
        if self._folder is None:
            values = (
                {**row, "case": row["id"], "metric": metric, "value": value}
                for row in self._rows("cases")
                for metric, value in row["values"].items()
            )
            return _table(_VALUE, values).astype({"value": float})
        if not (path := self._folder / "metrics.csv").is_file():
            raise UserError(f"{self._folder}: has no metrics yet; `traingate report` judges what there is")
        return self._joined(path, _VALUE)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Where each rank of a build ran. An archive keeps only each case's `nodes`."""
        rows = (
            {**row, "case": row["id"], "stage": stage, "rank": rank, "host": host}
            for row in self._rows("cases")
            for stage, hosts in row.get("hosts", {}).items()
            for rank, host in enumerate(hosts)
        )
        return _table(_RANK, rows)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """What the probe compared in a build, by tensor and update. An archive keeps none."""
        if self._folder is None or not (path := self._folder / "errors.csv").is_file():
            return _table(_ERROR, iter(()))
        return self._joined(path, _ERROR)

    def _joined(self, path: Path, columns: list[str]) -> pd.DataFrame:
        cases = _table(["case"], ({**row, "case": row["id"]} for row in self._rows("cases")))
        joined = _read(path, ["suite", *columns]).merge(cases, on=["suite", "case"])
        return joined[list(dict.fromkeys([*_BUILD, *columns, *cases.columns]))]

    def _rows(self, part: str) -> Iterator[Row]:
        for summary in self._builds:
            build: Mapping[str, Any] = summary
            for suite in build["suites"]:
                head = {key: build.get(key) for key in _BUILD} | {"suite": suite["name"]}
                yield from (head | entry for entry in suite[part])


def _table(columns: list[str], rows: Iterator[Row]) -> pd.DataFrame:
    fixed = _BUILD + columns
    records = [{key: row.get(key) for key in fixed} | _axes(row["params"]) for row in rows]
    table = pd.DataFrame(records) if records else pd.DataFrame(columns=fixed)
    table["started"] = pd.to_datetime(table["started"], format="ISO8601", utc=True)
    return table.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in fixed})


def _axes(params: Params) -> Row:
    taken = {*_BUILD, *_CASE, *_CHECK, *_VALUE, *_RANK, *_ERROR}
    return {f"matrix.{axis}" if axis in taken else axis: value for axis, value in params.items()}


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
        table[name] = table[name].str.replace(r"^'(?=\s*[-=+@\t\r])", "", regex=True)
    return table
