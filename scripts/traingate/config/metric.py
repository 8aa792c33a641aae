"""One entry of a suite's `metrics`: a source of numbers."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from traingate import plugins
from traingate.config.fields import (
    Closed,
    Count,
    Number,
    Templated,
    Text,
    is_template,
)
from traingate.errors import did_you_mean


class Expect(Closed):
    steps: Templated[Count] | None = None
    """Distinct steps, on every rank that reports. A run that is resumed counts its stages together."""
    instances: Templated[Count] | None = None
    """Instances, such as models trained side by side."""
    ranks: Templated[Count] | None = None
    """Ranks that report. It also allows the others to be silent."""


class Metric(Closed):
    name: Text | None = None
    """A pattern's metric, or the only one to keep of a format's."""
    pattern: Text | None = None
    """A regular expression with the group `value`, and optionally `step`, `instance` and `rank`."""
    format: Text | None = None
    """One of the [formats](formats.md). With neither `format` nor `pattern`, each file's is detected."""
    file: Text | None = None
    """A glob to read in place of the ranks' output, relative to where the command runs. It may hold
    {rank} and {stage}."""
    stage: Text | None = None
    """The only stage to read. By default all are read, or the last for a `file` without {stage}."""
    rename: dict[Text, Text] = {}
    """Old name to new name."""
    scale: Number | dict[Text, Number] = 1.0
    """A factor for all metrics, or one for each name. It is applied in decimal: 0.57 times 100 is 57."""
    expect: Expect = Field(default_factory=Expect)
    """How many there must be at least. Without it, two runs cut equally short would agree."""

    @field_validator("format")
    @classmethod
    def _exists(cls, name: str | None) -> str | None:
        if name is not None and not is_template(name) and name not in (known := plugins.names("format")):
            raise ValueError(f"there is no format {name!r}{did_you_mean(name, known)}")
        return name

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
