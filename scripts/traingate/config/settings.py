"""The settings of a call: config/config.yaml, Snakemake's --config, or the flags of `traingate run`."""

from typing import Any

from pydantic import Field

from traingate.config.fields import Closed, Count, Seconds, Text, Texts, Words


class ArchiveWhen(Closed):
    users: Texts | None = None
    plans: Texts | None = None
    """CI plans, such as Bamboo's plan keys."""


class Settings(Closed):
    suites: Texts = []
    """Files, folders or names in config/suites; by default all of config/suites."""
    tier: Text = "quick"
    site: Text | None = None
    """A name in config/sites, or a file; by default the site that matches this machine, else local."""
    build: Text | None = None
    """An existing id, or `latest`, resumes that build."""
    results: Text = "results"
    archive_dir: Text = "archive"
    set: dict[str, Any] = {}
    """Overrides of variables, axes and suite keys."""
    only: Texts = []
    """Run only these cases: ids, or AXIS=VALUE."""
    trainer_args: Words = []
    """Added to the end of every command."""
    rerun_failed: bool = False
    """In a resumed build, train again the cases that crashed, timed out or failed a check."""
    max_ranks: Count | None = None
    """Overrides the site's limit."""
    plugins: Texts = []
    """Python files that add checks, formats, launchers or schedulers."""
    archive_when: ArchiveWhen = Field(default_factory=ArchiveWhen)
    deadline: Seconds | None = None
    """For the whole build."""
    keep_builds: Count | None = None
    """Delete older build folders. The archive is never touched."""
    notify: Words = []
    """A command that gets the text summary on standard input when the verdict changes."""
