"""A suite file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from traingate.config.any_check import AnyCheck
from traingate.config.fields import (
    AxisValues,
    Closed,
    Count,
    Date,
    Name,
    Number,
    Seconds,
    Templated,
    Text,
    Texts,
    Values,
    Words,
    is_template,
)
from traingate.config.run import Run
from traingate.records.formats import FormatName

Condition = Templated[dict[str, Values]]


class When(Closed):
    tiers: Texts | None = None
    """Without it, the suite runs in every tier."""
    sites: Texts | None = None
    not_sites: Texts = []
    opt_in: bool = False
    """Run only when the suite is named."""


class Skip(Closed):
    where: Condition
    reason: Text


class Prepare(Closed):
    command: Templated[Words]
    """Runs once, in a folder that templates then see as `prepared.NAME`."""
    timeout: Seconds = 3600.0


class Expect(Closed):
    steps: Templated[Count] | None = None
    instances: Templated[Count] | None = None
    ranks: Templated[Count] | None = None


class Metric(Closed):
    name: Text | None = None
    """A pattern's metric, or the only one to keep of a format's."""
    pattern: Text | None = None
    """A regular expression with the group `value`, and optionally `step`, `instance` and `rank`."""
    format: Templated[FormatName] | None = None
    file: Text | None = None
    """A glob to read in place of the output. It may hold {rank} and {stage}."""
    stage: Text | None = None
    rename: dict[Text, Text] = {}
    scale: Number | dict[Text, Number] = 1.0
    expect: Expect = Field(default_factory=Expect)
    """How many there must be at least."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        if is_template(pattern):
            return pattern
        try:
            groups = set(re.compile(pattern).groupindex)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        if strangers := groups - {"value", "step", "instance", "rank"}:
            raise ValueError(f"has the group {min(strangers)!r}; there are: value, step, instance, rank")
        if "value" not in groups:
            raise ValueError(r"needs a group named value, such as (?P<value>\S+)")
        return pattern

    @model_validator(mode="after")
    def _pattern_or_format(self) -> Self:
        if self.pattern is not None and (self.format or not self.name):
            raise ValueError("a `pattern` needs a `name`, and takes no `format`")
        if 0 in (self.scale.values() if isinstance(self.scale, dict) else [self.scale]):
            raise ValueError("a `scale` of 0 would make all values agree")
        return self


def _listed(value: Any) -> list[str]:
    return [str(word).lower() for word in (value if isinstance(value, list) else [value])]


class KnownFailure(Closed):
    check: Text
    where: dict[str, Values] = {}
    reason: Text
    expires: Date
    covers: Annotated[list[Literal["nan", "missing"]], BeforeValidator(_listed)] = []
    """Besides wrong values, also excuse NaN and infinity, or missing data. A crash is never excused."""


class Export(Closed):
    """LBANN's one-line text archive: the build number, then one number for each column."""

    metric: Text
    columns: list[dict[str, Values]] = [{}]
    """The axis values that select each column's cases; a column holds their minimum."""


class Layers(Closed):
    """The keys that decide which overrides apply, and so are read before the rest."""

    model_config = ConfigDict(extra="ignore")

    when: When = Field(default_factory=When)
    tiers: dict[Text, dict[str, Any] | None] = {}
    """Keys to override in a tier."""
    sites: dict[Text, dict[str, Any] | None] = {}
    """Keys to override on a site."""


class Suite(Layers):
    model_config = ConfigDict(extra="forbid")

    description: Text = ""
    formerly: Texts = []
    """Earlier names, whose history this suite continues."""
    vars: dict[Name, Any] = {}
    """Values for templates. They override the site's, and `--set` overrides them."""
    prepare: dict[Name, Prepare] = {}
    matrix: dict[Name, AxisValues] = {}
    repeats: Count = 1
    """Above 1, this adds the axis `repeat`."""
    derive: dict[Name, Any] = {}
    exclude: list[Condition] = []
    skip: list[Skip] = []
    run: Run
    metrics: list[Metric] = []
    checks: list[AnyCheck] = []
    known_failures: list[KnownFailure] = []
    not_covered: Texts = []
    """What this suite cannot test; the report lists it."""
    export: Export | None = None
