"""What the probe tells to those who record more, or who step in."""

from __future__ import annotations

from typing import Any


class Observer:
    """Each method is an event. An observer overrides those that it needs, and is listed in attach.py."""

    def __init__(self, probe: Any) -> None:
        self.probe, self.options = probe, probe.options

    def collate_with(self, collate: Any) -> Any:
        """What a new iterator over a DataLoader should collate with."""
        return collate

    def unwrap(self, batch: Any) -> Any:
        """Undoes what `collate_with` added."""
        return batch

    def fetched(self, epoch: Any, fetch: dict[str, Any], batch: Any, collate: Any) -> Any:
        """Gives the batch that the trainer gets."""
        return batch

    def begin_step(self) -> None:
        """At the first forward or backward call that trains, since the last step of an optimizer."""

    def enter_model(self, model: Any, inputs: Any) -> Any:
        """With or without gradients. Gives the arguments and keywords that the model gets."""
        return inputs

    def leave_model(self, model: Any) -> None:
        pass

    def left_module(self, module: Any, inputs: Any, result: Any) -> None:
        """Any module of a model that trains, the model itself last."""

    def begin_backward(self, losses: Any) -> None:
        pass

    def own_gradient(self, number: int, gradient: Any) -> Any:
        """As backward makes it. Gives the gradient that goes on."""
        return gradient

    def end_backward(self) -> None:
        pass

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        """The gradients are final. `step` is the record to be; with `held` in it, the step is not made."""

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        pass

    def finish(self) -> None:
        """Before the journal's last record."""

    def prolongs(self) -> bool:
        """After that record: whether the trainer goes on, for this observer to end it."""
        return False
