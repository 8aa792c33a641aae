"""`identical`: every rank gives the same metric at every step, or the same tensors."""

from collections.abc import Iterator

from traingate.checks import weights
from traingate.checks.check import Cases, Group, Traits
from traingate.checks.compare import Comparison
from traingate.checks.evidence import Evidence
from traingate.checks.keys import Measuring, MetricFileOrProbe, OnStage, Reduce, Tolerances
from traingate.checks.outcome import CannotJudge, Outcome
from traingate.checks.tolerance import Tolerance
from traingate.checks.track import Track


class Identical(Measuring, OnStage, Tolerances, MetricFileOrProbe):
    """Every rank gives the same values."""

    kind = "identical"
    traits = Traits(topic="ranks")
    reduce: Reduce = "each"
    """Compare every step, or one number of the series."""

    def groups(self, cases: Cases) -> list[Group]:
        """A case of one rank has nothing to compare. That is an error only where all cases are such."""
        groups = cases.each()
        return [group for group in groups if group.ranks > 1] or groups

    def judge(self, case: Evidence) -> Iterator[Outcome]:
        tolerance, metric = Tolerance(self.abs_tol, self.rel_tol), self.metric or ""
        if self.probe:
            from traingate.checks.probed import compare_ranks

            yield compare_ranks(case, self.stage, self.rel_tol)
            return
        if self.file:
            yield weights.compare_ranks(self.file, tolerance, (case, self.stage))
            return
        for tracks in _by_instance(case.series(metric, self.stage)):
            case.require_all_ranks(tracks, self.stage, metric)
            if len({track.rank for track in tracks}) < 2:
                raise CannotJudge(f"only one rank gave {metric}: nothing to compare")
            first, *others = tracks
            for track in others:
                comparison = Comparison(metric, tolerance, track.who, first.who, same_steps=True)
                yield comparison.of(track, first, self.reduce)


def _by_instance(tracks: list[Track]) -> list[list[Track]]:
    """Ranks that each report several instances are compared instance by instance."""
    if len(tracks) == len({track.rank for track in tracks}):
        return [tracks]
    groups: dict[str | None, list[Track]] = {}
    for track in tracks:
        groups.setdefault(track.instance, []).append(track)
    return list(groups.values())
