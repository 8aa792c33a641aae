"""Applies a source's names and scales to its series, and settles what several sources give."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import TypeVar

import numpy as np

from traingate.extract.rows import metric_names, not_a_number
from traingate.extract.tracks import Found
from traingate.records.series import NO_STEP, Series, Source

T = TypeVar("T")
Place = tuple[str, int | None, str | None]  # metric, rank, instance


def as_series(tracks: list[tuple[str, Found]], source: Source, index: int) -> Iterator[Series]:
    rename = _by_metric_name(source["rename"])
    scale = source["scale"]
    scales = _by_metric_name(scale) if isinstance(scale, dict) else {}
    numeric = {track.series["metric"] for _, track in tracks if len(track.series["values"])}
    origins: dict[Place, list[tuple[str, Series]]] = defaultdict(list)
    for label, track in tracks:
        series, own = track.series, track.series["metric"]
        name = rename.get(own, own)
        if not source["pattern"] and source["name"] not in (None, name):
            continue
        if not len(series["values"]):
            if track.word and own in numeric:  # other ranks give a number here
                series["problem"] = f"has no usable last value: {not_a_number(track.word).reason}"
            if not series["problem"]:
                continue
            series.update({"values": np.array([np.nan]), "steps": np.array([NO_STEP]), "epochs": None})
        if (factor := scales.get(name, scales.get(own, 1.0)) if isinstance(scale, dict) else scale) != 1:
            series["values"] = np.array([_scaled(value, factor) for value in series["values"].tolist()])
            series["resolution"] = _scaled(series["resolution"], abs(factor))
        series.update({"metric": name, "source": index})
        label = label if track.task is None else f"{label}, task {track.task}"
        origins[own, series["rank"], series["instance"]].append((label, series))
    for rivals in origins.values():
        for label, series in rivals:
            if len(rivals) > 1:  # files or nodes that name no rank of their own
                series["instance"] = f"{label}: {series['instance']}" if series["instance"] else label
            if series["problem"]:
                series["problem"] = f"{_subject(series)} {series['problem']}"
            yield series


def _subject(series: Series) -> str:
    rank = "" if series["rank"] is None else f" of rank {series['rank']}"
    return series["metric"] + rank + (f" (instance {series['instance']})" if series["instance"] else "")


def _scaled(value: float, factor: float) -> float:
    """In decimal, so that 0.57 times 100 is 57, which an inclusive bound may ask for."""
    return float(Decimal(repr(value)) * Decimal(repr(factor)))


def _by_metric_name(settings: dict[str, T]) -> dict[str, T]:
    """Keys may be spelled as in the log, such as `main/loss`."""
    return {metric_names((key,))[0]: value for key, value in settings.items()} | settings


def without_rivals(found: list[Series], sources: list[Source]) -> list[Series]:
    """Where two sources or a renaming give one name to different values, neither is trusted."""
    # A pattern for a metric is the user's word on it, which a detected format does not contest.
    by_pattern = {series["metric"] for series in found if sources[series["source"]]["pattern"]}
    detected = [
        index
        for index, source in enumerate(sources)
        if not (source["pattern"] or source["format"] or source["file"] or source["expect"])
    ]
    found = [
        series for series in found if series["source"] not in detected or series["metric"] not in by_pattern
    ]
    kept: dict[Place, Series] = {}
    givers: dict[tuple[str, str | None], Series] = {}
    for series in found:
        first = givers.setdefault((series["metric"], series["instance"]), series)
        # A source that names no rank speaks for all, and must not be averaged with one that does.
        if first["source"] == series["source"] or None not in (first["rank"], series["rank"]):
            first = kept.setdefault((series["metric"], series["rank"], series["instance"]), series)
        if first is series:
            continue
        if not _same(first, series):
            first["problem"] = f"two sources give {_subject(first)}; set them apart with `name` or `rename`"
        elif sources[series["source"]]["expect"]:
            first["source"] = series["source"]
        first["problem"] = first["problem"] or series["problem"]
    return list(kept.values())


def _same(one: Series, other: Series) -> bool:
    return np.array_equal(one["steps"], other["steps"]) and np.array_equal(
        one["values"], other["values"], equal_nan=True
    )
