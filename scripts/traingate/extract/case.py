"""All the metrics of one case."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from traingate.errors import UserError
from traingate.extract.detect import samples
from traingate.extract.file import FileReading, no_metrics, read_parts
from traingate.extract.inputs import Input, inputs_of
from traingate.extract.part import Part
from traingate.extract.sources import as_series, without_rivals
from traingate.extract.suggest import suggestion
from traingate.extract.tracks import Found
from traingate.records.arrays import running_steps
from traingate.records.job import Job, Record
from traingate.records.series import CaseMetrics, Series, Source


def extract_case(
    folder: Path,
    job: Job,
    record: Record,
    sources: list[Source],
    on_read: Callable[[str, Input, FileReading], None] = lambda *_: None,
) -> CaseMetrics:
    """Never raises for anything that the job wrote. `on_read` gets each stage's files as they are read."""
    metrics = CaseMetrics(stages={}, problems=[])
    for stage in record["stages"]:
        found: list[Series] = []
        for index, source in enumerate(sources):
            if not _reads(source, stage["name"], job):
                continue
            try:
                inputs = inputs_of(source, stage, folder, job, record)
                note = partial(on_read, stage["name"])
                found += _read_source(source, index, inputs, record["status"] == "ok", metrics, note)
            except (UserError, OSError) as error:
                metrics["problems"].append(str(error))
        metrics["stages"][stage["name"]] = without_rivals(found, sources)
    metrics["problems"] = list(dict.fromkeys(metrics["problems"]))
    return metrics


def _reads(source: Source, stage: str, job: Job) -> bool:
    if source["stage"] is not None:
        return stage == source["stage"]
    return source["file"] is None or "{stage}" in source["file"] or stage == job["stages"][-1]["name"]


def _read_source(
    source: Source,
    index: int,
    inputs: list[Input],
    ended_well: bool,
    metrics: CaseMetrics,
    note: Callable[[Input, FileReading], None],
) -> Iterator[Series]:
    pattern = (source["name"] or "value", source["pattern"]) if source["pattern"] else None
    tracks: list[tuple[str, Found]] = []
    silent = []
    for each in inputs:
        try:
            reading = read_parts(each.parts, source["format"], pattern, each.rank, ended_well)
        except UserError as error:
            metrics["problems"].append(str(error))
            continue
        note(each, reading)
        for track in (own := reading.tracks):  # a thousand ranks have the same steps
            if tracks and np.array_equal(steps := tracks[-1][1].series["steps"], track.series["steps"]):
                track.series["steps"] = steps
            track.order = track.order[:0].copy()
            tracks.append((each.label, track))
        if not any(len(track.series["values"]) or track.series["problem"] or track.word for track in own):
            silent.append(each)
        for part in (part for part in each.parts if part.start):
            if _is_one_run(read_parts([Part(part.path)], source["format"], pattern), reading):
                metrics["problems"].append(
                    f"{part.path}: goes on from the steps that it held before this run, so it may have been "
                    "appended to or written anew; let the trainer write it under the case's folder"
                )
            metrics.setdefault("warnings", []).append(f"{part.path}: only what this run appended was read")
    if source["file"]:
        metrics["problems"] += _about_silent_files(silent, inputs, source)
    elif silent and not tracks and (hint := suggestion(next(samples(silent[0].parts[0])))):
        metrics.setdefault("hint", hint)
    return as_series(tracks, source, index)


def _is_one_run(whole: FileReading, end: FileReading) -> bool:
    """Whether the steps of a whole file begin before those of its end, and never start again."""
    steps, own = (
        max((running_steps(track.series) for track in reading.tracks), key=len, default=np.array([]))
        for reading in (whole, end)
    )
    return len(steps) > len(own) > 0 and bool((steps[1:] > steps[:-1]).all())


def _about_silent_files(silent: list[Input], inputs: list[Input], source: Source) -> Iterator[str]:
    """Files whose names differ only in a number are expected to be alike."""
    speaking = {re.sub(r"\d+", "", each.label): each.label for each in inputs if each not in silent}
    for each in silent:
        sibling = speaking.get(re.sub(r"\d+", "", each.label))
        if sibling and not {"ranks", "instances"} & source["expect"].keys():
            advice = "if that is meant, declare `expect: {ranks: N}`"
            yield f"{each.parts[0].path}: holds no value, though {sibling} does; {advice}"
        elif not (sibling or source["pattern"] or source["format"]):
            yield no_metrics(each.parts[0])
