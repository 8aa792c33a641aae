"""`expected`: the metric is no worse than a stored value or curve."""

import os
from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from traingate.checks.check import Traits
from traingate.checks.compare import Comparison
from traingate.checks.evidence import Evidence
from traingate.checks.expected_table import lookup
from traingate.checks.golden import is_table, recorded
from traingate.checks.keys import Better, Measuring, OnSeries, OnStage, Pair, Reduce, Tolerances
from traingate.checks.outcome import CannotJudge, Missing, Outcome, combine, finite
from traingate.checks.tolerance import Tolerance, mean
from traingate.checks.track import Track, reduce
from traingate.config.fields import Number, Templated, Text
from traingate.errors import UserError
from traingate.records.series import NO_STEP

Stored = float | Track


class Expected(Measuring, OnStage, OnSeries, Tolerances):
    """Every reporting rank and instance is no worse than a stored value or curve."""

    kind = "expected"
    traits = Traits(calibrated=True, yardstick="stored")
    metric: Text
    """The metric to judge."""
    value: Templated[Number] | None = None
    """The expected value, in place of a table."""
    table: Text | None = None
    """A CSV table, or any file that `traingate extract` reads; relative to the suite."""
    column: Text | None = None
    """The table's column, or the file's metric; by default the metric's name."""
    row: Text | None = None
    """The text in the first column of the wanted row, for tables that are not keyed by axes."""
    better: Better = "neither"
    """`higher` or `lower` lets any error in that direction pass."""
    reduce: Reduce | None = None
    """By default `last`, or `each` where the table holds a curve."""
    steps: Literal["all", "stored"] = "all"
    """With `stored`, a curve may hold only some of the run's steps."""

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if (self.value is None) == (self.table is None):
            raise ValueError("give either `value` or `table`")
        return self

    def judge(self, case: Evidence) -> Outcome:
        stored: Stored | None = None
        tracks = case.series(self.metric, self.stage, self.warmup)
        try:
            stored = self._after_warmup(self._stored(case), tracks[0])
        except UserError as error:
            outcome = CannotJudge(str(error)).outcome()
        else:
            tolerance, is_curve = (
                Tolerance(self.abs_tol, self.rel_tol, self.better),
                isinstance(stored, Track),
            )
            comparison = Comparison(self.metric, tolerance, "this run", "the expected value", is_curve)
            tracks, how = [self._judged_part(track, stored) for track in tracks], self._how(stored)
            outcome = combine([comparison.of(t, _reference(stored, t, how), how) for t in tracks])
        if self.table:
            outcome.details["table"] = self._table(case)
        if not case.flaws:  # Else `accept` could store a broken run.
            outcome.details["measured"] = self._measured(tracks, stored)
        return outcome

    def pairs(self, case: Evidence) -> Iterator[Pair]:
        tracks = case.series(self.metric, self.stage, self.warmup)
        try:
            stored = self._after_warmup(self._stored(case), tracks[0])
        except UserError:  # `accept` will then store one run like these.
            stored = None
        for whole in tracks:
            track = self._judged_part(whole, stored)
            how = self._how(stored)
            reference = None if stored is None else reduce(_reference(stored, track, how), how)
            yield track.who, reduce(track, how), reference

    def _table(self, case: Evidence) -> dict[str, str]:
        file = os.path.normpath(case.context.suite_dir / (self.table or ""))
        return {"file": file, "column": self.column or self.metric} | ({"row": self.row} if self.row else {})

    def _stored(self, case: Evidence) -> Stored:
        if self.value is not None:
            return self.value
        table = self._table(case)
        keys, measured = case.context.keys | case.params, case.context.measured
        if not is_table(table) or (found := lookup(table, keys, measured)) is None:
            return recorded(table["file"], table["column"])
        if not isinstance(found, dict):
            return found
        return Track(np.array(list(found.values())), np.array(list(found)))

    def _after_warmup(self, stored: Stored, track: Track) -> Stored:
        """A golden file holds its own warm-up, which a table that `accept` wrote does not."""
        if not isinstance(stored, Track):
            return stored
        early = (stored.steps < track.steps[0]) | (stored.steps == NO_STEP)
        early[self.warmup :] = False
        return stored if early.all() else stored.part(~early)

    def _how(self, stored: Stored | None) -> str:
        return self.reduce or ("each" if isinstance(stored, Track) else "last")

    def _judged_part(self, track: Track, stored: Stored | None) -> Track:
        if self.steps == "all" or not isinstance(stored, Track):
            return track
        if not (shared := np.isin(track.steps, stored.steps)).any():
            raise Missing(f"{track.subject(self.metric)} has none of the stored steps")
        return track.part(shared)

    def _measured(self, tracks: list[Track], stored: Stored | None) -> dict[str, float | None]:
        """What `traingate accept` would store: the worst of all ranks, so that this build then passes."""
        how = self._how(stored)
        values = np.concatenate([reduce(track, how).values for track in tracks])
        steps = np.full(len(values), NO_STEP)
        if how == "each" and not isinstance(stored, float | int):
            steps = np.concatenate([track.steps for track in tracks])
        order = np.argsort(steps, kind="stable")
        steps, starts = np.unique(steps[order], return_index=True)
        if self.better != "neither":
            picked = (np.minimum if self.better == "higher" else np.maximum).reduceat(values[order], starts)
        elif len(steps) < len(values):
            picked = np.array([mean(group) for group in np.split(values[order], starts[1:])])
        else:
            picked = values[order]
        names = ["" if step == NO_STEP else str(step) for step in steps.tolist()]
        return dict(zip(names, map(finite, picked.tolist()), strict=True))


def _reference(stored: Stored, track: Track, how: str) -> Track:
    if isinstance(stored, Track):
        return stored
    steps = track.steps if how == "each" else np.array([NO_STEP])
    return Track(np.full(len(steps), stored, float), steps)
