"""The stage `recorded`: each rank saves what it was fed, and the weights that it had."""

from __future__ import annotations

import io
import os
from typing import Any

from traingate_probe.journal import read_journals
from traingate_probe.options import Options
from traingate_probe.replay import plain
from traingate_probe.replay.altered import Altered, within_reach
from traingate_probe.replay.feeding import uses_loader
from traingate_probe.replay.weights import save_weights
from traingate_probe.rows import columns_of
from traingate_probe.watchdog import rank_and_world

MOST_BYTES = 8 * 2**30  # of weights; later updates are not compared


class Parcel:
    """A batch on its way from a worker, with the rows from which it was collated."""

    def __init__(self, batch: Any, rows: bytes | None) -> None:
        self.batch, self.rows = batch, rows

    def pin_memory(self) -> Parcel:
        return self


class KeepRows:
    def __init__(self, collate: Any) -> None:
        self.collate = collate

    def __call__(self, rows: Any) -> Parcel:
        try:
            plain.write(file := io.BytesIO(), plain.encode(rows))
            kept = file.getvalue()
        except plain.Unfit:
            kept = None
        return Parcel(self.collate(rows), kept)


class Recorder(Altered):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        os.makedirs(options.replay, 0o700, exist_ok=True)
        self.by_loader = uses_loader(read_journals(options.folder_of("main")))
        self.sizes: set[int] = set()  # of the batches so far
        self.recorded: dict[str, list[Any]] = {}  # by key, for each micro-batch: its size and content

    def collate_with(self, collate: Any) -> Any:
        return KeepRows(collate) if self.by_loader else collate

    def unwrap(self, batch: Any) -> tuple[Any, Any]:
        return (batch.batch, batch.rows) if isinstance(batch, Parcel) else (batch, None)

    def serve(self, epoch: Any, fetch: dict[str, Any], batch: Any, rows: Any, collate: Any) -> Any:
        if self.by_loader and "batch" in fetch:
            self.sizes.add(size := fetch["batch"].count)
            try:
                fetch["kept"] = {
                    "size": size,
                    "listed": epoch.about["listed"],
                    "batch": plain.encode(batch),
                    "rows": rows and plain.read(rows),
                }
            except plain.Unfit as error:
                self.unfit = str(error)
        return batch

    def exchange_weights(self, path: str, tensors: dict[str, Any]) -> None:
        save_weights(path, tensors, rank_and_world()[0])

    def feed(self, inputs: Any) -> None:
        if not self.by_loader and (columns := columns_of(inputs)):
            self.sizes.add(size := len(columns[0]))
            held = {name: plain.encode(t) for name, t in within_reach(inputs).items() if len(t) == size}
            self.recorded.setdefault(self.key("call"), []).append((size, held))

    def draw(self, key: str, value: Any) -> bool:
        """Without a loader, what is drawn outside the model is within reach when the model is called."""
        if not (self.by_loader or self.modules.inside) or len(value) not in self.sizes:
            return False
        self.recorded.setdefault(key, []).append((len(value), plain.encode(value)))
        return True

    def end_step(self, probe: Any, fetches: list[dict[str, Any]]) -> dict[str, Any]:
        self.recorded["fetches"] = [fetch.pop("kept", None) for fetch in fetches]
        plain.write(self.path(f"fed.rank{probe.rank}.pt"), self.recorded)
        self.recorded = {}
        whole = sum(tensor.numel() * tensor.element_size() for tensor in probe.models.parameters)
        self.is_exhausted = whole * (self.step + 2) > MOST_BYTES
        return super().end_step(probe, fetches)
