"""A site file: how one cluster launches, its limits, paths and executables."""

from typing import Any

from pydantic import Field

from traingate.config.fields import Closed, Count, Name, Text, Texts
from traingate.config.run import RunKeys


class Match(Closed):
    clusters: Texts = []
    """Globs of cluster names, as the scheduler gives them."""
    hosts: Texts = []
    """Globs of host names."""


class Variant(Closed):
    executable: Text | dict[Text, Text] | None = None
    """A path, or a path for each glob of suite names."""
    optional: bool = False
    """Skip the cases if the executable is absent, instead of refusing the build."""
    vars: dict[Name, Any] = {}
    """Values for the suites' templates, such as paths. A suite's own `vars` override them."""


class Site(Variant):
    description: Text = ""
    """For people who read the file."""
    match: Match = Field(default_factory=Match)
    """The machines on which this site is chosen when none is named."""
    max_ranks: Count | None = None
    """For all running cases together; a larger case is skipped."""
    variants: dict[Text, Variant | None] = {}
    """Builds of the trainer, such as one for each compiler. They form the axis `variant`."""
    run: RunKeys = Field(default_factory=RunKeys)
    """Defaults for every suite."""
