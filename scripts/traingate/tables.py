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
_WHOLE_NUMBERS = ("ranks", "first_step", "step", "rank")

Row = dict[str, Any]


def load(path: str | os.PathLike[str]) -> "Tables":
    """`path` is a build's folder, such as results/latest, or an archive."""
    folder = Path(path).expanduser().resolve()
    if (folder / "summary.json").is_file():
        return Tables([read_judging(folder / "summary.json")], folder / "metrics.csv")
    if builds := list_builds(folder):
        return Tables([read_judging(build.judgings[0]) for build in reversed(builds)], None)
    raise UserError(f"{path}: is neither a build's folder, such as results/latest, nor an archive")


@dataclass(repr=False)
class Tables:
    """Every row starts with its build and suite, and ends with a column for each axis."""

    _builds: list[Summary]
    _metrics_file: Path | None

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
        if self._metrics_file is None:
            values = (
                {**row, "case": row["id"], "metric": metric, "value": value}
                for row in self._rows("cases")
                for metric, value in row["values"].items()
            )
            return _table(_VALUE, values).astype({"value": float})
        cases = _table(["case"], ({**row, "case": row["id"]} for row in self._rows("cases")))
        joined = _read_metrics(self._metrics_file).merge(cases, on=["suite", "case"])
        return joined[list(dict.fromkeys([*_BUILD, *_VALUE, *cases.columns]))]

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
    taken = {*_BUILD, *_CASE, *_CHECK, *_VALUE}
    return {f"matrix.{axis}" if axis in taken else axis: value for axis, value in params.items()}


def _read_metrics(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise UserError(f"{path.parent}: has no metrics yet; `traingate report` judges what there is")
    texts = ["suite", "case", "stage", "metric", "instance"]
    table = pd.read_csv(
        path,
        usecols=["suite", *_VALUE],
        dtype={**dict.fromkeys(texts, "str"), "step": "Int64", "rank": "Int64", "value": "float64"},
        keep_default_na=False,
        na_values={"step": [""], "rank": [""], "instance": [""], "value": ["nan", ""]},
    )
    for name in texts:  # The file guards text that a spreadsheet would take for a formula.
        table[name] = table[name].str.replace(r"^'(?=\s*[-=+@\t\r])", "", regex=True)
    return table
