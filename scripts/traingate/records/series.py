"""Metrics as extraction hands them to the checks."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:  # planning imports this module, and has no use for NumPy
    import numpy as np
    from numpy.typing import NDArray

MEASURED_BY_RUNNER = ("wall_seconds", "peak_memory_mb")
NO_STEP = -(2**63)  # stands in `steps` and `epochs` where the log gives none


class Series(TypedDict):
    """One metric of one rank and instance, in the log's order. The arrays are shared: never write to one."""

    metric: str
    rank: int | None
    instance: str | None
    values: "NDArray[np.float64]"  # at least one; NaN and infinity included
    steps: "NDArray[np.int64]"  # the log's own numbers, which may repeat or restart
    epochs: "NDArray[np.int64] | None"  # where the log names an epoch beside the step
    per_epoch: int  # the steps of an epoch, where they were seen to restart in each; else 0
    resolution: float  # one unit of the finest printed digit; 0 for binary values and whole numbers
    digits: int  # the most significant digits printed; 0 where the resolution is
    problem: str  # why the series cannot be trusted, such as having stopped while steps went on
    counts_on: NotRequired[bool]  # the count is known to span the run, so one that falls shows a restart
    source: NotRequired[int]  # its index in the case's sources; absent for the runner's own measurements


class Alarm(TypedDict):
    """What a log says against its own run."""

    kind: str  # crash; short, of its own total; nan; gap, where the loss is lost or stops
    stage: str
    message: str
    metric: str | None
    step: int | None
    last: int | None  # the index of the metric's last bad value


class CaseMetrics(TypedDict):
    stages: dict[str, list[Series]]
    problems: list[str]  # sources that could not be read; every check on the case is then an error
    warnings: NotRequired[list[str]]  # such as that only the appended part of a file was read
    alarms: NotRequired[list[Alarm]]
    lengths: NotRequired[dict[str, dict[str, int]]]  # by stage: of the series that show how long it trained
    hint: NotRequired[str]  # where the output gave no metric at all: a pattern that fits its repeated lines


class Source(TypedDict):
    """One entry of a suite's `metrics`, resolved for a case."""

    name: str | None  # a pattern's metric, or the only one to keep of a format's (after renaming)
    pattern: str | None
    format: str | None  # with neither pattern nor format, the format is detected
    file: str | None  # a glob, in which {rank} and {stage} stand for these; None reads the output
    stage: str | None  # the only stage to read; by default all, or the last for a file without {stage}
    rename: dict[str, str]
    scale: float | dict[str, float]
    expect: dict[str, int]  # steps, instances, ranks; enforced by the checks
