"""Tolerances from the twin: the reference run again, with its weights moved by one unit of rounding."""

import math
from statistics import median

from traingate.audit.fingerprints import common_ratio, errors, scaled
from traingate.audit.run import Run

MARGIN = 5  # times the noise
_UNMEASURED = 10  # times the floor, if the twin did not run


class Noise:
    def __init__(self, reference: Run, twin: Run | None, floor: float) -> None:
        self.floor = floor
        self.by_step: dict[int, dict[str, float]] = {}
        self.losses: list[float] = []
        # By optimizer: whether the gradient doubles when each row is given twice, as that of a sum does.
        self.grows: dict[int, bool] = {}
        first: dict[int, dict[str, float]] = {}
        sound = {*reference.sound_steps, *(twin.sound_steps if twin else ())}
        for index, (plain, shaken) in enumerate(
            zip(reference.steps, twin.steps if twin else [], strict=False)
        ):
            if not {plain, shaken} <= sound:
                continue
            ours, theirs = plain.whole("reduced"), shaken.whole("reduced")
            if plain.update == 1:
                factor = common_ratio(theirs, ours)
                self.grows[plain.optimizer] = factor > 1.5
                first[index] = errors(scaled(theirs, 1 / (factor or math.nan)), ours)
            else:
                self.by_step[index] = errors(theirs, ours)
                if plain.loss and shaken.loss:
                    self.losses.append(abs(shaken.loss / plain.loss - 1))
        self.by_step = self.by_step or first
        keys = {key for noise in self.by_step.values() for key in noise}
        self.usual = {k: median(noise[k] for noise in self.by_step.values() if k in noise) for k in keys}

    def tolerance(self, index: int, key: str) -> float:
        if key not in self.usual:
            return self.floor * _UNMEASURED
        return max(self.floor, MARGIN * max(self.usual[key], self.by_step.get(index, {}).get(key, 0.0)))

    @property
    def loss_tolerance(self) -> float:
        return max(self.floor / 4, MARGIN * median(self.losses or [0.0]))
