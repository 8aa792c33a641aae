"""Where a stage of an audit may step in. This plain one changes nothing."""

from __future__ import annotations

from typing import Any

from traingate_probe.options import Options


class Stage:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.is_exhausted = False  # then the trainer is ended
        self.fetching = False  # inside a DataLoader
        self.generators: dict[str, str] = {}  # as they should be if the model draws nothing more

    def attach(self, probe: Any, modules: Any) -> None:
        pass

    def collate_with(self, collate: Any) -> Any:
        return collate

    def unwrap(self, batch: Any) -> tuple[Any, Any]:
        """The batch, and the rows that `collate_with` sent along."""
        return batch, None

    def serve(self, epoch: Any, fetch: dict[str, Any], batch: Any, rows: Any, collate: Any) -> Any:
        return batch

    def begin_step(self, probe: Any) -> None:
        pass

    def enter_model(self, probe: Any, model: Any, inputs: Any) -> None:
        """The inputs may be changed in place."""

    def end_pass(self) -> None:
        pass

    def end_step(self, probe: Any, fetches: list[dict[str, Any]]) -> dict[str, Any]:
        """More fields for the step's record."""
        return {}
