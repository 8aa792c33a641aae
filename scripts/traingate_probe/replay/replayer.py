"""The stages `reference` and `twin`: one process, in which each micro-batch gets all rows of its step.

A correct trainer then computes the large batch's gradient, whatever its count of micro-batches.
The twin's weights are shaken, which measures rounding noise. At its first update it gets each row twice,
which tells whether the loss is a mean or a sum.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import torch

from traingate_probe.journal import read_journals
from traingate_probe.options import Options
from traingate_probe.patching import replace
from traingate_probe.replay import feeding, plain
from traingate_probe.replay.altered import Altered, within_reach
from traingate_probe.replay.weights import load_weights, rounding_of, shake_weights
from traingate_probe.rows import columns_of


class Replayer(Altered):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.ranks = [feeding.steps_in(records) for records in read_journals(options.folder_of("recorded"))]
        self.by_loader = feeding.uses_loader(read_journals(options.folder_of("main")))
        self.steps = min(map(len, self.ranks))
        types = {kind for step in self.ranks[0] for one in step["passes"] for kind in one["types"]}
        self.shake = rounding_of(types) if options.role == "twin" else 0.0
        self.share: float | None = None  # of the rows given, how many the trainer would have taken itself
        self.loaders = feeding.loaders_in(self.ranks[0]) if self.by_loader else []
        self.ahead = {loader: feeding.lookahead(self.ranks[0], loader) for loader in self.loaders}
        self.served: dict[int, deque[Any]] = {loader: deque(maxlen=n) for loader, n in self.ahead.items()}
        self._used = [
            [feeding.batches_by_step(steps, loader) for loader in feeding.loaders_in(steps)]
            for steps in self.ranks
        ]
        self._files: dict[int, list[Any]] = {}
        self._batches: dict[tuple[int, int], Any] = {}

    def attach(self, probe: Any, modules: Any) -> None:
        super().attach(probe, modules)
        replace(torch, "compile", _compile_nothing)

    def _fed(self, step: int) -> list[Any]:
        if step not in self._files:
            names = [f"{self.options.replay}/step{step}.fed.rank{r}.pt" for r in range(len(self.ranks))]
            self._files[step] = [plain.read(name) for name in names]
        return self._files[step]

    def _repeats(self, step: int) -> int:
        return 2 if self.shake and self.ranks[0][step]["update"] == 1 else 1

    def exchange_weights(self, path: str, tensors: dict[str, Any]) -> None:
        load_weights(path, tensors)
        if self.shake:
            shake_weights(tensors, self.shake, str(self.step))

    def serve(self, epoch: Any, fetch: dict[str, Any], batch: Any, rows: Any, collate: Any) -> Any:
        if epoch.loader not in self.loaders or epoch.evaluates:
            return batch
        given = None if fetch["ended"] else self._batch(epoch.loader, collate)
        self.served[epoch.loader].append((given, collate))
        if given is None:
            return batch
        if self.share is None and (columns := columns_of(given)):
            self.share = fetch["batch"].count / len(columns[0])
        return given

    def _batch(self, loader: int, collate: Any) -> Any:
        """For this step, or else for the next that trained on this loader."""
        place = self.loaders.index(loader)
        step = min((s for s in self._used[0][place] if self.step <= s < self.steps), default=None)
        if step is None:
            return None
        try:
            if (loader, step) not in self._batches:
                ranks = [
                    [self._fed(index)[rank]["fetches"][at] for index, at in used[place].get(step, [])]
                    for rank, used in enumerate(self._used)
                    if place < len(used)
                ]
                self.fetching = True
                self._batches[loader, step] = feeding.one_batch(
                    feeding.distinct(ranks) * self._repeats(step), collate
                )
            return plain.decode(self._batches[loader, step])
        except plain.Unfit as error:
            self.unfit = str(error)
            return None
        finally:
            self.fetching = False

    def feed(self, inputs: Any) -> None:
        if self.by_loader or not (columns := columns_of(inputs)):
            return
        key, tensors, own = self.key("call"), within_reach(inputs), len(columns[0])
        pieces = feeding.distinct([fed.get(key, []) for fed in self._fed(self.step)]) * self._repeats(
            self.step
        )
        sizes = [size for size, _ in pieces]
        for name, tensor in tensors.items():
            if pieces and all(name in held for _, held in pieces):
                try:
                    plain.overwrite(tensor, plain.join([held[name] for _, held in pieces], sizes))
                except plain.Unfit as error:
                    self.unfit = str(error) if name.startswith("[") else self.unfit
        if self.share is None and pieces:
            self.share = own / sum(sizes)

    def draw(self, key: str, value: Any) -> bool:
        ranks = [fed.get(key, []) for fed in self._fed(self.step)]
        # Ranks that are seeded alike draw the same noise for different rows.
        for pieces in ([piece for own in ranks for piece in own], feeding.distinct(ranks)):
            pieces = pieces * self._repeats(self.step)
            if pieces and all(piece.shape[1:] == value.shape[1:] for _, piece in pieces):
                joined = torch.cat([piece for _, piece in pieces])
                if len(joined) == len(value):
                    value.copy_(joined)
                    return True
        pieces = [piece for own in ranks for _, piece in own] * self._repeats(self.step)
        if (
            pieces
            and torch.is_grad_enabled()
            and not self.modules.inside
            and all(p.shape == value.shape for p in pieces)
        ):
            plain.overwrite(value, torch.cat(pieces))  # Its size came from a flag, not from the batch.
            return True
        return False

    def end_step(self, probe: Any, fetches: list[dict[str, Any]]) -> dict[str, Any]:
        fields = {**super().end_step(probe, fetches), "share": self.share, "by_loader": self.by_loader}
        self.is_exhausted = self.step >= self.steps
        self._files = {step: files for step, files in self._files.items() if step >= self.step - 2}
        self._batches = {key: batch for key, batch in self._batches.items() if key[1] >= self.step}
        for loader, served in self.served.items():  # What was fetched ahead belongs to the next step.
            for given, collate in served:
                if given is not None and (batch := self._batch(loader, collate)) is not None:
                    plain.overwrite(given, batch)
        return fields


def _compile_nothing(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """The reference is plain PyTorch. That is quicker for a few updates, and shows a compiler's faults."""
    if hasattr(torch.compiler, "set_stance"):
        torch.compiler.set_stance("force_eager")
    return original(*arguments, **keywords)
