"""Who holds a tensor, and who shares rows."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from traingate.audit.findings import Finding
from traingate.audit.fingerprints import errors
from traingate.audit.run import RankStep, Run
from traingate.records.summary import RankCell, RankGrid


@dataclass
class Layout:
    run: Run
    other: Run | None = None  # the same trainer in the second layout, which shows what is cut up here

    @cached_property
    def is_pipeline(self) -> bool:
        """The ranks hold different layers, or some of them start their backward from a peer's gradient."""
        ranks = self.run.ranks
        names = {frozenset(key for key, tensor in rank.tensors.items() if tensor.model) for rank in ranks}
        has_loss = {
            any(one.loss is not None for s in rank.steps for one in s.micro_batches) for rank in ranks
        }
        return len(names) > 1 or len(has_loss) > 1

    @cached_property
    def is_aligned(self) -> bool:
        """Whether both layouts' optimizers hold the same tensors, and their models get whole rows."""
        runs = [run for run in (self.run, self.other) if run]
        if self.split or any(Layout(run).is_pipeline or _has_buffers(run) for run in runs):
            return False
        first = [rank for step in self.run.sound_steps[:1] for rank in step.ranks]
        return not any(_share_each_row([first[rank] for rank in own]) for own in _by_rows(first))

    @cached_property
    def split(self) -> set[str]:
        """Tensors that are sharded by hand, or by a framework that the probe does not know."""
        return self._divided | {key for key, tensor in self.run.tensors.items() if tensor.cut_up}

    @cached_property
    def _divided(self) -> set[str]:
        tensors, steps = self.run.tensors, self.run.sound_steps
        keys = {k for rank in self.run.ranks for k, t in rank.tensors.items() if t.shape != tensors[k].shape}
        if self.other:
            whole = self.other.tensors
            # Where one process holds more numbered layers than a rank, such as experts, ranks have their own.
            more = {_unnumbered(key) for key in whole.keys() - tensors.keys()}
            keys |= {key for key in tensors if _unnumbered(key) in more}
            keys |= {key for key in tensors if key in whole and whole[key].shape != tensors[key].shape}
        if steps and not (self.other and len(self.other.ranks) == 1):  # Nothing shows the whole tensors.
            first, *others = (self.run.ranks[rank].initial for rank in _by_rows(steps[0].ranks)[0])
            apart = {key for own in others for key, error in errors(own.table, first.table).items() if error}
            if apart - first.parts.keys():  # Then shards of a constant cannot be told from copies.
                keys |= tensors.keys() - first.parts.keys()
        return keys

    @cached_property
    def keys(self) -> set[str]:
        """The tensors whose fingerprints mean the same on all ranks, as a flat buffer's do not."""
        reached, tensors = self.run.reached, self.run.tensors
        held = {k for k, t in tensors.items() if t.model or (t.master_of and self.is_aligned) or k in reached}
        return held - self.split

    @cached_property
    def teams(self) -> list[list[int]]:
        """Ranks that compute one replica together, and so read the same rows."""
        ranks = range(len(self.run.ranks))
        if not self.run.sound_steps:
            return [[rank] for rank in ranks]
        first = self.run.sound_steps[0].ranks
        if self.split or self.is_pipeline:
            return [team for readers in _by_rows(first) for team in self._replicas(readers, first)]
        partners = [own.micro_batches[0].partners if own.micro_batches else [] for own in first]
        teams = {tuple(own) or (rank,) for rank, own in enumerate(partners)}
        for readers in _by_rows(first):
            if _share_each_row([first[rank] for rank in readers]):
                teams = {team for team in teams if team[0] not in readers} | {tuple(readers)}
        return [list(team) for team in sorted(teams)]

    def _replicas(self, readers: list[int], steps: list[RankStep]) -> list[list[int]]:
        """Of ranks that read the same rows, those that also do the very same work are replicas by mistake."""
        alike: dict[Hashable, list[int]] = {}
        for rank in readers:
            own, step = self.run.ranks[rank], steps[rank]
            # FSDP1 and ZeRO keep flat shards, but compute with the whole.
            whole = [k for k, t in own.tensors.items() if t.model and len(t.shape) > 1]
            weights = tuple(own.initial.table[key].tobytes() for key in whole if key not in own.initial.parts)
            partners = step.micro_batches[0].partners if step.micro_batches else []
            place = partners.index(rank) if rank in partners else 0
            work = (tuple(whole), weights, place, tuple(step.rows)) if step.rows else rank
            alike.setdefault(work, []).append(rank)
        is_divided = any(len(self.run.tensors[key].shape) > 1 for key in self._divided)
        count = max(map(len, alike.values()))
        if len(alike) == 1 and is_divided:  # Shards or experts that begin alike.
            count = 1
        return [[rank for own in alike.values() for rank in own[at::count]] for at in range(count)]


def rank_grid(run: Run, found: Finding) -> RankGrid:
    """A row for each stage of a pipeline, and in it the ranks in order."""
    stages, taken, wrong = found.stages or [0] * len(run.ranks), Counter[int](), set(found.ranks)
    cells = []
    for number, (rank, row) in enumerate(zip(run.ranks, stages, strict=True)):
        cells.append(
            RankCell(
                rank=number,
                row=row,
                column=taken[row],
                host=rank.host,
                device=rank.device,
                wrong=number in wrong,
            )
        )
        taken[row] += 1
    columns = [
        f"place {column}" if len(taken) > 1 else f"rank {column}" for column in range(max(taken.values()))
    ]
    return RankGrid(columns=columns, rows=[f"stage {row}" for row in range(len(taken))], cells=cells)


def _marks(ranks: list[RankStep]) -> list[tuple[str, ...]]:
    """The rows that each rank's loaders gave, or else those that its model got."""
    loaded = [tuple(row for batch in own.batches for row in batch["rows"]) for own in ranks]
    return loaded if any(loaded) else [tuple(own.rows) for own in ranks]


def _by_rows(ranks: list[RankStep]) -> list[list[int]]:
    """A rank that reads no rows is fed by the one a stage before it. The first stage shows how far back."""
    marks, readers = _marks(ranks), dict[tuple[str, ...], list[int]]()
    first = next(filter(None, marks), ())
    stride = len(list(takewhile(bool, marks))) or 1
    for rank in range(len(marks)):
        marks[rank] = marks[rank] or (marks[rank - stride] if rank else first)
        readers.setdefault(marks[rank], []).append(rank)
    return list(readers.values())


def _share_each_row(ranks: list[RankStep]) -> bool:
    """Context parallelism: the ranks load the same rows, and each gives its model a part of their length."""
    if not all(own.batches and own.calls for own in ranks) or len({tuple(own.rows) for own in ranks}) == 1:
        return False
    batch, call = ranks[0].batches[0], ranks[0].calls[0]
    return bool(call.count == batch["count"] and 0 < call.numbers <= 0.6 * batch["numbers"])


def _has_buffers(run: Run) -> bool:
    """An optimizer steps what is neither a model's tensor nor the whole copy of one."""
    loose = {key for key, t in run.tensors.items() if not (t.model or t.master_of)} - run.reached
    is_cut_up = any(tensor.cut_up for tensor in run.tensors.values())
    return is_cut_up or any(not loose.isdisjoint(step.whole("applied")) for step in run.steps)


def _unnumbered(key: str) -> str:
    return re.sub(r"\d+", "", key)
