"""Who holds a tensor, and who shares rows."""

import re
from dataclasses import dataclass
from functools import cached_property

from traingate.audit.fingerprints import errors
from traingate.audit.run import Run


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
    def split(self) -> set[str]:
        """Tensors that are sharded by hand, or by a framework that the probe does not know."""
        tensors, steps = self.run.tensors, self.run.sound_steps
        keys = {key for key, tensor in tensors.items() if tensor.cut_up}
        keys |= {k for rank in self.run.ranks for k, t in rank.tensors.items() if t.shape != tensors[k].shape}
        if self.other:
            whole = self.other.tensors
            # Where one process holds more numbered layers than a rank, such as experts, ranks have their own.
            more = {_unnumbered(key) for key in whole.keys() - tensors.keys()}
            keys |= {key for key in tensors if _unnumbered(key) in more}
            return keys | {key for key in tensors if key in whole and whole[key].shape != tensors[key].shape}
        first, *others = self.run.ranks
        if others and steps and steps[0].rows[0] == steps[0].rows[1]:
            keys |= {k for k, error in errors(others[0].initial.table, first.initial.table).items() if error}
            keys -= first.initial.parts.keys()
        return keys

    @cached_property
    def keys(self) -> set[str]:
        """The tensors whose fingerprints mean the same on all ranks, as a flat buffer's do not."""
        reached = self.run.reached
        held = {k for k, t in self.run.tensors.items() if t.model or t.master_of or k in reached}
        return held - self.split

    @cached_property
    def teams(self) -> list[list[int]]:
        """Ranks that compute one replica together, and so read the same rows."""
        ranks = range(len(self.run.ranks))
        if not self.run.sound_steps:
            return [[rank] for rank in ranks]
        first = self.run.sound_steps[0].ranks
        if self.split:
            by_rows = {tuple(own.rows): [r for r in ranks if first[r].rows == own.rows] for own in first}
            return list(by_rows.values())
        partners = [own.micro_batches[0].partners if own.micro_batches else [] for own in first]
        return [list(team) for team in sorted({tuple(own) or (r,) for r, own in enumerate(partners)})]


def _unnumbered(key: str) -> str:
    return re.sub(r"\d+", "", key)
