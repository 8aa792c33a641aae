"""Expected values from a file that a trainer wrote: a log, or a framework's golden values."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from traingate.checks.expected_table import column_name
from traingate.checks.outcome import CannotJudge
from traingate.checks.track import Track, mean_over_ranks, track_of
from traingate.errors import UserError, did_you_mean
from traingate.records.series import NO_STEP, Series
from traingate.records.table import read_table

_EXTRACTED = ["metric", "step", "rank", "instance", "value"]  # as `traingate extract` writes


def is_table(where: Mapping[str, str]) -> bool:
    """Under any other name than CSV's, a table is known by having the wanted column."""
    path = Path(where["file"])
    if "row" in where or not path.exists():
        return True
    header, is_csv = _header(path), path.suffix.lower() in (".csv", ".tsv")
    return column_name(where["column"]) in header or (is_csv and header != _EXTRACTED)


@cache
def _header(path: Path) -> list[str]:
    if path.is_file() and path.suffix.lower() not in (".json", ".jsonl", ".log", ".gz"):
        with suppress(UserError):
            return list(map(column_name, read_table(path).header))
    return []


def recorded(file: str, metric: str) -> float | Track:
    """The mean over the file's ranks. A file whose one column has no name serves for any metric."""
    present = _read(Path(file))
    names = {series["metric"] for series in present}
    found = [s for s in present if column_name(s["metric"]) == column_name(metric) or names == {"value"}]
    if not found:
        raise UserError(f"{file}: has no {metric}{did_you_mean(metric, names)}")
    if len({series["instance"] for series in found}) > 1:
        raise UserError(f"{file}: has {metric} for several instances; store one of them")
    if problem := next(filter(None, (series["problem"] for series in found)), ""):
        raise UserError(f"{file}: {problem}")
    try:
        track = mean_over_ranks(list(map(track_of, found)), metric)
    except CannotJudge as error:
        raise UserError(f"{file}: {error}") from None
    if (bad := track.first_not_finite()) is not None:
        raise UserError(f"{file}: {metric} is not a finite number {track.place(bad)}")
    return float(track.values[0]) if track.steps.tolist() == [NO_STEP] else track


@cache
def _read(path: Path) -> list[Series]:
    from traingate.extract.file import read_file

    return read_file(path)
