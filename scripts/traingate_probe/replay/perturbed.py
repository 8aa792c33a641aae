"""A run whose weights start one unit of rounding away, which shows how far rounding alone takes it."""

from __future__ import annotations

from typing import Any

from traingate_probe import private
from traingate_probe.options import Options
from traingate_probe.replay.stage import Stage
from traingate_probe.replay.weights import rounding_of, shake_weights


class Perturbed(Stage):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.types: set[Any] = set()
        self.shaken = 0.0

    def begin_step(self, probe: Any) -> None:
        """Again at the second step if only the first showed that the model computes in a coarser type."""
        self.types.update(private.autocast_types(), (tensor.dtype for tensor in probe.models.parameters))
        if (share := rounding_of(self.types)) > self.shaken:
            shake_weights(dict(zip(probe.models.names, probe.models.parameters)), share, "")
            self.shaken = share

    def end_step(self, probe: Any, fetches: list[dict[str, Any]]) -> dict[str, Any]:
        self.types.update(kind for one in probe.passes for kind in one.types)
        return {}
