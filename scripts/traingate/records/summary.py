"""A judged build: what the report shows, the archive keeps and summary.json holds.

Numbers here are finite, so that the files are strict JSON: None stands for any other value.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12 on

from traingate.records.job import Status

Verdict = Literal["pass", "fail", "error", "skip"]
News = Literal["new", "still failing", "fixed", "flaky"]
Scalar = str | int | float | bool | None
Params = dict[str, Scalar]
# What `accept` can change: a number in the suite or its table, the usual level, or an archived baseline.
Yardstick = Literal["stored", "history", "baseline"]
# What a resume may lose.
State = Literal["moments", "rate", "rows", "generator", "buffers", "average", "scale", "count"]

NOT_SELECTED = "not selected"  # the reason of a case that `--only` left out
NOT_RUN = "not run: "  # begins the reason of a case that was given up after others had crashed


class _Finite:
    """Written for pydantic without importing it, since every step loads this module."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | {"allow_inf_nan": False}


Finite = Annotated[float, _Finite()]


class Curve(TypedDict):
    """A step-by-step comparison, thinned for drawing; it keeps the first bad and the worst step."""

    steps: list[int]
    values: list[float | None]
    reference: list[float | None]
    allowed: list[float | None]


class Line(TypedDict):
    case: str
    steps: list[int]
    values: list[float | None]


class Grid(TypedDict):
    """Layers by update. A cell is the error as a share of the tolerance, or None if nothing was compared."""

    rows: list[str]
    steps: list[int]
    used: list[list[float | None]]


class Scope(TypedDict):
    """What a verdict covers, in plain sentences."""

    compared: list[str]  # which updates, ranks and tensors, and how small an error would have shown
    left_out: list[str]  # what was not reached


class RankCell(TypedDict):
    rank: int
    row: int  # its place in `rows`, from 0
    column: int
    host: str
    device: str
    wrong: bool  # the finding names this rank


class RankGrid(TypedDict):
    """Rows are pipeline stages, and columns are shards or replicas."""

    columns: list[str]
    rows: list[str]
    cells: list[RankCell]


class TensorErrors(TypedDict):
    """A row for each tensor and a column for each update. None stands where nothing was compared."""

    tensors: list[str]
    steps: list[int]
    error: list[list[float | None]]
    tolerance: list[list[float | None]]


class ModulePlace(TypedDict):
    module: str
    file: str
    line: int


class Shift(TypedDict):
    """A change of level that a check found in its history."""

    before: float
    after: float
    builds: int  # at the new level, this one included


class Change(TypedDict):
    index: int  # of the first build at the new level
    before: float
    after: float
    suspect: bool  # too recent and too weak to be sure of


class Trend(TypedDict):
    suite: str
    metric: str
    params: Params
    builds: list[str]  # oldest first; this build is the last
    values: list[float | None]
    changes: list[Change]


class CheckResult(TypedDict):
    name: str
    title: NotRequired[str]  # a readable name, such as "The ranks' copies stay equal"
    kind: str
    metric: str | None
    params: Params
    verdict: Verdict
    message: str
    first_step: int | None
    cases: list[str]  # ids: the judged case first, then those it was compared with
    symmetric: NotRequired[bool]  # there is no reference: any of its cases may be the wrong one
    against: NotRequired[Yardstick]
    value: NotRequired[Finite | None]  # the measured number that decided
    used: NotRequired[float | None]  # worst error as a share of the allowed one; above 1 fails
    warnings: NotRequired[list[str]]
    phase: NotRequired[str]  # of the update, where the probe located the fault
    tensors: NotRequired[list[str]]  # the wrong parameters, the likeliest first; at most 1,000
    place: NotRequired[ModulePlace]  # the first module that differs
    scope: NotRequired[Scope]  # on the first result of each case that the probe watched
    layout: NotRequired[RankGrid]
    errors: NotRequired[TensorErrors]  # kept in a file of the build, and not in the archive
    effects: NotRequired[list[str]]  # what else went wrong because of this
    effect_of: NotRequired[str]  # the name of the check that found the cause, with the same params
    advice: NotRequired[str]  # what to look at, and how to declare a deliberate choice
    grid: NotRequired[Grid]  # for the report alone
    hint: NotRequired[str]  # the likely kind of cause: a guess
    known: NotRequired[str]  # a known failure's reason and expiry; the verdict is skip while it fails
    rerun: NotRequired[str]  # on failures and errors
    measured: NotRequired[dict[str, Finite | None]]  # against "stored": by step, or under "" for one value
    table: NotRequired[dict[str, Any]]  # against "stored": its "file", "column" and any "row"
    shift: NotRequired[Shift]  # against "history": the one that it failed or warned for
    baseline: NotRequired[dict[str, Any]]  # against "baseline": this build's, archived in a file of its own
    first: NotRequired[bool]  # it has no history or baseline yet, and this build adds to one
    lost: NotRequired[str]  # what shows that it once had one; it is an error until that is accepted
    news: NotRequired[News]
    since: NotRequired[str]  # the build in which it began to fail
    last_good: NotRequired[str | None]  # the last build before that in which it was well
    trend: NotRequired[Trend]  # for the report alone: the values in which it found its `shift`
    curve: NotRequired[Curve]  # for the report alone, on the worst few checks of each name


class CaseResult(TypedDict):
    id: str  # stable across builds, and safe in paths
    params: Params  # `variant` is the site's compiler; `repeat` counts from 1
    derived: dict[str, Any]
    status: Status
    reason: str
    ranks: int
    commands: list[list[str]]  # one for each stage or role
    command_names: NotRequired[list[str]]  # their stages and roles, where there are several
    folder: str  # relative to the build
    logs: list[str]  # relative to the build
    failed_log: NotRequired[str]  # the one of them that explains a status other than ok
    log_tail: str  # for the report alone: long where something failed, else short or empty
    seconds: Finite | None
    peak_memory_mb: float | None
    node_count: int
    nodes: list[str]
    hosts: NotRequired[dict[str, list[str]]]  # by stage and rank; not in the archive
    software: NotRequired[int]  # its place in the suite's `software`
    earlier: list[str]  # how earlier attempts ended
    programs: dict[str, str]  # path -> sha256
    values: dict[str, Finite | None]  # each metric's last value, as the mean over ranks and instances
    lowest: NotRequired[Finite | None]  # the least last value of the metric that the suite exports
    rerun: NotRequired[str]  # where the status is neither ok nor skipped
    news: NotRequired[News]
    since: NotRequired[str]
    last_good: NotRequired[str | None]
    warnings: NotRequired[list[str]]


class SuiteResult(TypedDict):
    name: str
    description: str
    file: str
    formerly: list[str]
    axes: dict[str, list[Scalar]]
    settings: dict[str, object]  # the suite after all layers, templates unrendered
    verdict: Verdict
    reason: str
    pattern: dict[str, list[Scalar]] | None
    diagnosis: str  # the pattern in words
    not_covered: list[str]  # what a battery could not test on this trainer
    cases: list[CaseResult]
    checks: list[CheckResult]
    software: NotRequired[list[dict[str, str]]]  # each set of versions that some case ran with
    overrides: NotRequired[dict[str, str]]  # what --set changed; under "--", the trainer's extra arguments
    lines: NotRequired[dict[str, list[Line]]]  # for the report alone: curves by metric, of a few cases


class Ci(TypedDict):
    system: str
    build: str
    number: str
    plan: str
    commit: str
    link: str


class Difference(TypedDict):
    what: str  # such as "commit", "executable train.py", "package numpy", "nodes", "io_buffers: run.timeout"
    side: Literal["code", "software", "cluster", "suite"]
    before: str
    after: str


class Onset(TypedDict):
    """What lay between a failure's last good build and its first bad one."""

    suite: str
    good: str
    bad: str
    has_commits: bool  # both name one, and not the same
    differences: list[Difference]


class BuildHistory(TypedDict):
    """For the report alone."""

    builds: list[tuple[str, Verdict]]  # the latest earlier builds of these suites, oldest first
    previous: Verdict  # of this build's last judging, else of its suites' last whole runs, else pass
    has_new_failure: NotRequired[bool]  # one that no earlier judging of this build had
    onsets: list[Onset]  # a bounded number; the latest first
    trends: list[Trend]  # a bounded number; those with changes first
    problems: list[str]  # archive files that could not be read


class Place(TypedDict):
    """For the report alone."""

    folder: str
    neighbours: list[str]  # the builds that have a report in a folder beside it


class Summary(TypedDict):
    build: str
    verdict: Verdict
    reason: str  # why the build as a whole is an error, if so
    complete: bool  # False while it runs, or if it was stopped; the verdict is then never pass
    site: str
    tier: str
    started: str  # ISO 8601, UTC
    judged: str
    user: str
    host: str
    commit: str | None
    ci: Ci | None
    packages: dict[str, str]  # versions, traingate's included
    not_archived: str  # why not, or empty
    not_exported: NotRequired[list[str]]  # the text archives that got no line, and why
    flags: NotRequired[dict[str, str]]  # for the report alone: any unusual results, archive_dir, profile
    counts: NotRequired[dict[str, int]]  # of checks and cases, by the report's states
    is_one_off: NotRequired[bool]  # its suite cannot be run again, but only its whole command
    partial: NotRequired[bool]  # --only left cases out
    place: NotRequired[Place]
    suites: list[SuiteResult]  # after the rest, since the index reads only the head of summary.json
    history: NotRequired[BuildHistory]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    present = set(verdicts)
    order: tuple[Verdict, ...] = ("fail", "error", "pass")
    return next((verdict for verdict in order if verdict in present), "skip")


def table_keys(site: str, tier: str, case: CaseResult) -> Params:
    """What, besides its axes, can select a case in a table or an entry."""
    return {"site": site, "tier": tier, "ranks": case["ranks"], **case["derived"]}


def has_acceptable_value(check: CheckResult) -> bool:
    match check.get("against"):
        case "stored":
            return bool(check.get("measured")) and None not in check["measured"].values()
        case "history":
            return check.get("value") is not None
        case "baseline":
            return check["verdict"] == "fail" or "first" in check or "lost" in check
    return False


def describe(params: Params) -> str:
    """
    >>> describe({"model": "a", "procs": 2})
    'model=a, procs=2'
    """
    return ", ".join(f"{axis}={as_text(value)}" for axis, value in params.items())


def as_text(value: object) -> str:
    """A value as YAML spells it."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def without_drawings(summary: Summary) -> Summary:
    """A copy less the parts that only the report needs."""
    lean = summary.copy()
    lean.pop("history", None)
    lean.pop("flags", None)
    lean.pop("place", None)
    lean["suites"] = [suite.copy() for suite in summary["suites"]]
    for suite in lean["suites"]:
        suite.pop("lines", None)
        suite["cases"] = [{**case, "log_tail": ""} for case in suite["cases"]]
        suite["checks"] = [check.copy() for check in suite["checks"]]
        for check in suite["checks"]:
            check.pop("curve", None)
            check.pop("grid", None)
            check.pop("errors", None)
            check.pop("trend", None)
            check.pop("baseline", None)
    return lean
