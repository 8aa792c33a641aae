"""What is known of the loops of Transformers, Lightning, ignite and Accelerate."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any


def _running(package: str, class_name: str) -> Iterator[Any]:
    """Objects of that class whose methods are under way, the innermost first."""
    frame: Any = sys._getframe()
    while frame:
        if package in frame.f_globals.get("__name__", "").partition(".")[0]:
            own = frame.f_locals.get("self")
            if any(cls.__name__ == class_name and package in cls.__module__ for cls in type(own).__mro__):
                yield own
        frame = frame.f_back


def hurry_to_evaluation() -> bool:
    """Whether a framework runs the loop. These count batches themselves, so a loader that ends is no use."""
    for trainer in _running("transformers", "Trainer"):
        if getattr(trainer.args, "eval_strategy", None) == "steps":
            trainer.state.eval_steps = 1
            return True
    for trainer in _running("lightning", "Trainer"):
        trainer.val_check_batch = trainer.check_val_every_n_epoch = 1
        return True
    for engine in _running("ignite", "Engine"):
        engine.terminate_epoch()
        return True
    return False


def never_evaluates() -> bool:
    return any(trainer.eval_dataset is None for trainer in _running("transformers", "Trainer")) or any(
        not trainer.enable_validation for trainer in _running("lightning", "Trainer")
    )


def save_every(updates: int) -> bool:
    """Whether the framework now does."""
    for trainer in _running("transformers", "Trainer"):
        if trainer.args.save_strategy == "steps":
            trainer.state.save_steps = updates
            return True
    return False


def logged_metrics() -> dict[str, float]:
    """Lightning hands its results to callbacks and loggers, and often prints none."""
    for trainer in _running("lightning", "Trainer"):
        return {name: float(value) for name, value in trainer.callback_metrics.items() if value.numel() == 1}
    return {}


def means_of_batches() -> list[str]:
    """Measures that are by design a mean over batches, and so change with the number of ranks."""
    return ["eval_loss"] * any(_running("transformers", "Trainer"))


def steps_schedules_by_rank() -> bool:
    """Accelerate advances a schedule once for each rank, by design."""
    return "accelerate.scheduler" in sys.modules


def trims_last_batch() -> bool:
    """Accelerate cuts what it gathers of a loader's last batch to the length that it expects there."""
    return "accelerate.accelerator" in sys.modules
