"""One suite of a build, and the earlier runs that it may be compared with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from traingate.archive.layout import stamp
from traingate.archive.matching import Axes, experiment_of, kept_as
from traingate.archive.reading import WINDOW, builds_before, may_hold, read_judging, same_suite
from traingate.archive.restarts import Restart, read_restarts
from traingate.errors import UserError
from traingate.records.summary import SuiteResult, Summary


class EarlierRun(NamedTuple):
    build: Summary
    suite: SuiteResult

    @property
    def started(self) -> str:
        return stamp(self.build["started"])

    @property
    def experiment(self) -> str:
        return experiment_of(self.suite)


@dataclass
class Lookback:
    archive: Path
    site: str
    tier: str
    started: str  # Only builds that began before this count.
    names: list[str]  # today's, then the former ones
    axes: Axes = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    experiment: str = ""

    def runs(self) -> Iterator[EarlierRun]:
        """Newest first, of all experiments. Raises UserError at a file that cannot be read."""
        for position, build in enumerate(builds_before(self.archive, self.site, self.tier, self.started)):
            if position < WINDOW or may_hold(build, self.names):
                try:
                    old = read_judging(build.judgings[0])
                except UserError as error:
                    raise UserError(f"{error}; restore this file of the history, or delete it") from None
                if suite := same_suite(old, self.names):
                    yield EarlierRun(old, suite)

    def restarts(self, *experiments: str) -> set[Restart]:
        """By default, those of this experiment and of the plain suite."""
        names = [kept_as(name, own) for name in self.names for own in experiments or ("", self.experiment)]
        return read_restarts(self.archive, self.site, self.tier, names)
