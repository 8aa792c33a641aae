"""A suite file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from traingate.config.any_check import AnyCheck
from traingate.config.fields import (
    AxisValues,
    Closed,
    Count,
    Date,
    Name,
    Patterns,
    Seconds,
    Templated,
    Text,
    Texts,
    Values,
    Words,
)
from traingate.config.metric import Metric as Metric
from traingate.config.run import RunKeys

Condition = Templated[dict[str, Values]]


class When(Closed):
    tiers: Texts | None = None
    """Without it, the suite runs in every tier."""
    sites: Texts | None = None
    """Run only on these sites; by default on all."""
    not_sites: Texts = []
    """Never run on these sites."""
    opt_in: bool = False
    """Run only when the suite is named."""


class Skip(Closed):
    where: Condition
    """The cases to skip: axis values, or an expression."""
    reason: Text
    """Shown beside each skipped case."""


class Prepare(Closed):
    command: Templated[Words]
    """Runs once, in an empty folder that templates then see as `prepared.NAME`. It runs again when the
    command, a file that it names, or one of its `inputs` changes."""
    inputs: Texts | None = None
    """Globs of the other files that it reads, relative to the suite. By default, all that git tracks."""
    timeout: Seconds = 3600.0
    """How long it may take."""


def _listed(value: Any) -> list[str]:
    return [str(word).lower() for word in (value if isinstance(value, list) else [value])]


class KnownFailure(Closed):
    check: Text
    """The check's name."""
    where: dict[str, Values] = {}
    """The axis values for which it is known to fail; by default all."""
    reason: Text
    """Shown in the report."""
    expires: Date
    """The last day on which the failure is excused."""
    covers: Annotated[list[Literal["nan", "missing"]], BeforeValidator(_listed)] = []
    """Besides wrong values, also excuse NaN and infinity, or missing data. A crash is never excused."""


class Export(Closed):
    """LBANN's one-line text archive: the build number, then one number for each column."""

    metric: Text
    """The metric whose last value is exported."""
    columns: list[dict[str, Values]] = [{}]
    """The axis values that select each column's cases; a column holds their minimum."""


class Layers(Closed):
    """The keys that decide which overrides apply, and so are read before the rest."""

    model_config = ConfigDict(extra="ignore")

    when: When = Field(default_factory=When)
    """Where and when the suite runs. Elsewhere it is skipped, with the reason."""
    tiers: dict[Text, dict[str, Any] | None] = {}
    """Keys to override in a tier."""
    sites: dict[Text, dict[str, Any] | None] = {}
    """Keys to override on a site."""


class Suite(Layers):
    model_config = ConfigDict(extra="forbid")

    description: Text = ""
    """Shown in the report."""
    formerly: Texts = []
    """Earlier names, whose history this suite continues."""
    vars: dict[Name, Any] = {}
    """Values for templates. They are data, and are not rendered themselves. They override the site's,
    and `--set` overrides them."""
    prepare: dict[Name, Prepare] = {}
    """Data that is made once, by name, and shared by builds."""
    matrix: dict[Name, AxisValues] = {}
    """Axes and their values. With none there is one case. An axis named `ranks` sets `run.ranks`."""
    repeats: Count = 1
    """Above 1, this adds the axis `repeat`, which counts from 1."""
    derive: dict[Name, Any] = {}
    """Values worked out for each case, in order."""
    exclude: list[Condition] = []
    """Conditions. Cases that meet one do not exist."""
    skip: list[Skip] = []
    """Cases that are shown as skipped, with a reason."""
    run: RunKeys
    """What each case runs, and how."""
    metrics: list[Metric] = []
    """Where numbers are read from. By default that is the ranks' output, in a detected format."""
    checks: list[AnyCheck] = []
    """See [checks](suites.md#choose-checks). With none, the cases must just end with status 0."""
    stops_early: bool | list[Text] = False
    """The trainer may stop before the total that it prints, as with early stopping. Or a list of stages."""
    tolerate: Patterns = []
    """Regular expressions. A crash or NaN in a log is only a warning if one of them matches its message."""
    known_failures: list[KnownFailure] = []
    """Failures that do not fail the build until a date."""
    not_covered: Texts = []
    """What this suite cannot test; the report lists it."""
    export: Export | None = None
    """Also write LBANN's text archive; see [migrating](migrating.md#lbann)."""
