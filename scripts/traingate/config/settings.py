"""The settings of a call: config/config.yaml, Snakemake's --config, or the flags of `traingate run`."""

from typing import Any

from pydantic import Field

from traingate.config.fields import Closed, Count, Seconds, Text, Texts, Words


class ArchiveWhen(Closed):
    users: Texts | None = None
    """Archive only the builds of these users."""
    plans: Texts | None = None
    """CI plans, such as Bamboo's plan keys."""


class Settings(Closed):
    suites: Texts = []
    """Files, folders or names in config/suites; by default all of config/suites."""
    tier: Text = "quick"
    """`quick`, `nightly`, `weekly`, or any tier that a suite names."""
    site: Text | None = None
    """A name in config/sites, or a file; by default the site that matches this machine, else local."""
    build: Text | None = None
    """An existing id, or `latest`, resumes that build."""
    results: Text = "results"
    """The folder that holds the builds."""
    archive_dir: Text = "archive"
    """The folder that holds the history."""
    set: dict[str, Any] = {}
    """Overrides: a variable, axis or derived value by its name, or a suite's key such as `run.timeout`."""
    only: Texts = []
    """Run only these cases: ID, SUITE/ID or AXIS=VALUE."""
    trainer_args: Words = []
    """Added to the end of every command."""
    rerun_failed: bool = False
    """In a resumed build, train again the cases that crashed, timed out or failed a check."""
    max_ranks: Count | None = None
    """Overrides the site's limit, as the variable TRAINGATE_MAX_RANKS does."""
    exclude_nodes: Texts = []
    """Nodes on which no case may run."""
    plugins: Texts = []
    """Python files that add checks, formats, launchers or schedulers."""
    archive_when: ArchiveWhen = Field(default_factory=ArchiveWhen)
    """Which builds join the history; by default all."""
    deadline: Seconds | None = None
    """A duration after which the whole build is stopped and judged as it stands."""
    keep_builds: Count | None = None
    """Keep this many build folders and delete older ones. The archive is never touched."""
    notify: Words = []
    """A command that gets the text summary on standard input when the verdict changes or a failure is new."""
