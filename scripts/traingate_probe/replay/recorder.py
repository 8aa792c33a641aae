"""The trainer's first updates are recorded: rows, random draws, and a small model's weights and gradients."""

from __future__ import annotations

import io
import os
import threading
from collections import deque
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from traingate_probe import dropout
from traingate_probe.generators import saved_generators
from traingate_probe.patching import replace
from traingate_probe.private import is_compiling
from traingate_probe.replay import encoding
from traingate_probe.replay.streams import FREE_UPDATES, Streams, with_tensors
from traingate_probe.replay.weights import bytes_of, save_tensors
from traingate_probe.rows import columns_of, tensors_in
from traingate_probe.watchdog import rank_and_world

_SMALL = 64 * 2**20  # bytes of a model whose weights are copied
_MOST_COPIED = 256 * 2**20  # bytes, after which no further update is recorded
_LAST_SHARE = 0.2  # of the updates are left as they are, with dropout on
_ANY_LENGTH = 2**22  # elements of an operand or draw that is kept before its length is known to be a batch's
_MOST_OPERANDS = 1024  # the last before a backward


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
            encoding.write(file := io.BytesIO(), encoding.encode(rows))
            kept = file.getvalue()
        except encoding.Unfit:
            kept = None
        return Parcel(self.collate(rows), kept)


class Recorder(Streams):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe, os.path.basename(probe.options.folder))
        steps = self.options.steps
        self.last = steps if steps <= 2 else steps - max(1, int(steps * _LAST_SHARE))
        self.streams: dict[tuple[str, int], list[Any]] = {}  # of this step
        self.sizes: set[int] = set()  # of the micro-batches so far
        self.unfit = ""  # why this step cannot be replayed
        self._operands: deque[tuple[tuple[str, int], Any]] = deque(maxlen=_MOST_OPERANDS)
        self._copies: dict[tuple[int, int], tuple[Any, Any]] = {}  # by an operand's id and address
        self._rows: bytes | None = None
        self._copied, self._large = 0, False
        self._made: set[int] = set()  # updates that were not skipped
        self._reduced = WeakIdKeyDictionary()
        if torch.distributed.is_available():
            replace(torch.distributed, "all_reduce", self._all_reduce)
        self.watch_operands(True)

    def collate_with(self, collate: Any) -> Any:
        return KeepRows(collate) if self.active and not self.options.operands else collate

    def unwrap(self, batch: Any) -> Any:
        batch, self._rows = (batch.batch, batch.rows) if isinstance(batch, Parcel) else (batch, None)
        return batch

    def fetched(self, epoch: Any, fetch: dict[str, Any], batch: Any, collate: Any) -> Any:
        own_thread = threading.current_thread() is threading.main_thread()
        if "batch" in fetch and own_thread and not self.step and not self.options.operands:
            self.watch_operands(False)
        if self.active and "batch" in fetch and self.probe.modules.mode is None:
            self.sizes.add(size := fetch["batch"].count)
            try:
                rows = self._rows and encoding.read(self._rows)
                kept = {"size": size, "listed": epoch.about["listed"], "rows": rows}
                fetch["kept"] = {**kept, "batch": encoding.encode(batch)}
            except encoding.Unfit as error:
                self.unfit = str(error)
        return batch

    def enter_model(self, model: Any, inputs: Any) -> Any:
        if self.active and torch.is_grad_enabled():
            self.sizes.update(len(column) for column in columns_of(inputs)[:1])
        if self.is_listening:
            self.streams.setdefault(self.key("generators"), []).append(saved_generators())
        return super().enter_model(model, inputs)

    def exchange_weights(self, name: str, tensors: dict[str, Any]) -> None:
        chosen = tensors
        if bytes_of(chosen) > _SMALL and not (self.options.copy_start and not self.step):
            frozen = torch.nn.Parameter
            chosen = {key: t for key, t in tensors.items() if t.requires_grad or not isinstance(t, frozen)}
            self._large |= bytes_of(chosen) > _SMALL
            chosen = {} if bytes_of(chosen) > _SMALL else chosen
        self._save(name, chosen, tensors)

    def _save(self, name: str, tensors: dict[str, Any], among: dict[str, Any]) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        self._copied += bytes_of(tensors)
        save_tensors(self.path(name), tensors, rank_and_world()[0], among)

    def draw(self, key: tuple[str, int], value: Any) -> None:
        count = value.numel() if isinstance(value, torch.Tensor) else getattr(value, "size", 1)
        if count <= _ANY_LENGTH or len(value) in self.sizes:
            try:
                self.streams.setdefault(key, []).append(encoding.encode(value))
            except encoding.Unfit:
                self.streams.pop(key)

    def substitutes(self, key: tuple[str, int], operands: Any) -> list[Any]:
        def keep(place: str, tensor: Any) -> Any:
            is_batch = len(tensor) in self.sizes or (not self.sizes and tensor.numel() <= _ANY_LENGTH)
            if is_batch and tensor not in self._reduced:
                self._operands.append(((key[0] + place, key[1]), self._copy(tensor)))
            return tensor

        with_tensors(operands, keep)
        return [operands]

    def _all_reduce(self, original: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        if not is_compiling() and self.probe.modules.mode is not None and self.is_listening:
            self._reduced[tensor] = True
        return original(tensor, *arguments, **keywords)

    def computed(self, operands: Any, result: Any) -> None:
        """What a micro-batch makes of an all-reduce is not recorded: the reference must come to it itself."""
        if self._reduced and isinstance(result, torch.Tensor):
            tensors = list(tensors_in(operands))
            if sizes := [tensor.numel() for tensor in tensors if tensor in self._reduced]:
                of_rows = any(tensor.dim() and len(tensor) in self.sizes for tensor in tensors)
                if of_rows or result.numel() <= max(sizes):
                    self._reduced[result] = True

    def _copy(self, tensor: Any) -> Any:
        """Memory that NumPy shares can change with no new version."""
        if len(self._copies) > _MOST_OPERANDS:
            self._copies.clear()
        known = self._copies.get(key := (id(tensor), tensor.data_ptr()))
        if known is None or known[1].shape != tensor.shape or not known[1].equal(tensor):
            known = self._copies[key] = tensor, tensor.clone()
        return known[1]

    def begin_backward(self, losses: Any) -> None:
        for key, copy in self._operands:
            if len(copy) in self.sizes:
                self.streams.setdefault(key, []).append(copy.cpu())
        self._operands.clear()
        self._copies.clear()

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        held = self.optimized(optimizer) if self.active else {}
        if (
            held
            and not self._large
            and bytes_of({k: p for k, p in held.items() if p.requires_grad}) <= _SMALL
        ):
            scale = getattr(optimizer, "grad_scale", None)
            dense = {k: p.grad for k, p in held.items() if p.grad is not None and not p.grad.is_sparse}
            self._save("gradients", {k: g if scale is None else g / scale for k, g in dense.items()}, held)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        super().after_step(optimizer, step)
        kept = [fetch.pop("kept", None) for fetch in step["fetches"]]
        if not self.active:
            return
        os.makedirs(self.folder, 0o700, exist_ok=True)
        streams = _by_micro_batch(self.streams, len(self.probe.passes))
        fed = {"streams": streams, "fetches": kept, "sizes": sorted(self.sizes)}
        encoding.write(self.path(f"fed.rank{self.probe.rank}.pt"), fed)
        step.update(recorded=True, unfit=self.unfit, operands=self.probe.modules.mode is not None)
        self.streams, self.unfit, self.step = {}, "", self.step + 1
        self._operands.clear()
        if not step["skipped"]:
            self._made.add(step["update"])

    def begin_step(self) -> None:
        probe = self.probe
        is_full = (self._large or self._copied > _MOST_COPIED) and len(self._made) >= FREE_UPDATES
        if self.active and (probe.update >= self.last or is_full) and probe.is_between_updates:
            self.active = False
            self.watch_operands(False)
            if self.options.dropout:
                dropout.switch_on()
        super().begin_step()


def _by_micro_batch(streams: dict[tuple[str, int], list[Any]], count: int) -> dict[str, list[Any]]:
    """A place that is passed for all micro-batches before the first, as to count labels, is one stream."""
    named = {f"{site} {turn}": pieces for (site, turn), pieces in streams.items()}
    for site, turn in streams:
        ahead = [streams.get((site, number), []) for number in range(1, count + 1)]
        if turn == count > 1 and (site, count + 1) not in streams and all(len(one) == 1 for one in ahead):
            named[f"{site} ahead"] = [one[0] for one in ahead]
    return named
