"""A build's frozen plan. Every later step reads this, never the YAML."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NotRequired, TypedDict

from traingate.records.job import Job
from traingate.records.series import Source
from traingate.records.summary import Ci, Params, Scalar

CaseKey = tuple[str, str]  # a suite's name and a case's id
EVIDENCE = "evidence"  # names the result of a case that has no check, and cannot pass


class PlannedCase(TypedDict):
    id: str
    params: Params
    derived: Params
    skip: str  # the reason, or empty
    undeclared: NotRequired[bool]  # nobody asked for that skip, so its checks are errors
    job: Job | None  # None only for a skipped case that cannot be resolved on this site
    sources: list[Source]


class PlannedCheck(TypedDict):
    name: str
    kind: str
    params: Params
    cases: list[str]  # ids: the judged case first
    skip: str
    undeclared: NotRequired[bool]  # nobody asked for that skip, so its verdict is an error
    options: dict[str, Any]  # the check's keys, rendered, with defaults


class PlannedSuite(TypedDict):
    name: str
    description: str
    file: str
    formerly: list[str]
    axes: dict[str, list[Scalar]]
    settings: dict[str, Any]
    skip: str
    from_battery: bool  # its file gives several suites
    unused_overrides: list[str]  # keys of --set that only other files use
    not_covered: list[str]
    stops_early: NotRequired[bool | list[str]]
    tolerate: NotRequired[list[str]]
    known_failures: list[dict[str, Any]]
    export: dict[str, Any] | None  # the keys of config.suite.Export
    cases: list[PlannedCase]
    checks: list[PlannedCheck]


class Preparation(TypedDict):
    """Data or an environment, made once in `folder` and shared by builds."""

    name: str
    folder: str
    command: list[str]  # empty for a conda environment
    conda_file: str | None
    timeout: float


class PlannedJob(TypedDict):
    """One Snakemake job: cases of one suite that have yet to train."""

    suite: str
    cases: list[str]
    seconds: float | None  # going by the archive


class SecretMark(TypedDict):
    """Enough to know a secret again, and too little to use it."""

    start: str
    length: int
    digest: str


class Plan(TypedDict):
    build: str
    folder: str  # absolute: RESULTS/BUILD
    call: str  # names this call's folder, calls/CALL; a resumed build has several
    started: str
    site: str
    tier: str
    max_ranks: int  # for all running cases together
    user: str
    host: str
    commit: str | None
    ci: Ci | None
    profile: str | None  # Snakemake's, for the commands that reports suggest
    settings: dict[str, Any]  # config.settings.Settings as JSON, with absolute paths
    preparations: list[Preparation]
    suites: list[PlannedSuite]
    jobs: list[PlannedJob]  # the longest first
    rerun: NotRequired[str]  # the whole command, where the suite needs a checkout that ends with the call
    secret_marks: NotRequired[list[SecretMark]]  # of the secrets in the environment of its calls
    notes: NotRequired[list[str]]  # to print as the call starts, such as why a resumed build trains again


def check_names(checks: Sequence[Mapping[str, Any]]) -> list[str]:
    """Of a suite's checks, as they are written.

    >>> check_names([{"kind": "bounds", "metric": "x"}] * 2 + [{"kind": "files", "name": "saved"}])
    ['bounds_x', 'bounds_x_2', 'saved']
    """
    taken, names = {str(check["name"]) for check in checks if check.get("name")}, []
    for check in checks:
        stem = "_".join(str(check[key]) for key in ("kind", "metric") if check.get(key))
        numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        names.append(str(check.get("name") or next(name for name in numbered if name not in taken)))
        taken.add(names[-1])
    return names
