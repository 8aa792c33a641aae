"""What an audit judges: the trainer's runs, how its ranks share the work, and what was declared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from traingate.audit.balance import Balance, balances
from traingate.audit.findings import Choice, name_of
from traingate.audit.fingerprints import FLOOR, Table, errors
from traingate.audit.noise import Noise
from traingate.audit.pairs import Pair, pairs_of
from traingate.audit.run import Run, Step


def _unnumbered(key: str) -> str:
    return re.sub(r"\d+", "", key)


@dataclass
class Subject:
    main: Run  # the trainer as it is
    recorded: Run | None = None  # the same with dropout off
    reference: Run | None = None  # one process on the recorded rows and weights
    twin: Run | None = None  # the same with shaken weights
    alone: Run | None = None  # one process on whatever rows
    no_reference: str = "the suite asks for no reference"  # why, if there is none
    cut_short: str = ""  # why a later stage made fewer updates
    gap: str = ""  # which updates were not compared with the reference, and why
    resumed: str = ""  # that a later stage did, in words
    allowed: list[str] = field(default_factory=list)  # each a choice, or CHOICE:GLOB
    not_covered: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    used: dict[tuple[str, int], float] = field(default_factory=dict)  # of the tolerance, by key and update
    scale_known: set[int] = field(default_factory=set)  # optimizers whose scale the reference has judged
    compared: list[Pair] = field(default_factory=list)  # those pairs that proved fair

    def allows(self, choice: Choice | None, key: str | None = None) -> bool:
        declared = (entry.partition(":") for entry in self.allowed)
        return any(
            name == choice and (not glob or (key is not None and fnmatchcase(name_of(key), glob)))
            for name, _, glob in declared
        )

    def measured(self, update: int, used: Mapping[str, float]) -> None:
        for key, share in used.items():
            self.used[key, update] = max(share, self.used.get((key, update), 0.0))

    @property
    def ranks(self) -> int:
        return len(self.main.ranks)

    @cached_property
    def floor(self) -> float:
        return FLOOR["bfloat16" if self.allows("rounded") else self.main.precision]

    @cached_property
    def steps(self) -> list[Step]:
        return self.main.sound_steps

    @cached_property
    def balances(self) -> dict[int, Balance]:
        return balances(self.main, self.keys, self.floor)

    @cached_property
    def pairs(self) -> list[Pair]:
        if not (self.recorded and self.reference):
            return []
        noise = Noise(self.reference, self.twin, self.floor)
        pairs = pairs_of(self.recorded, self.reference, noise, self.keys, self.teams)
        # Replicas that go their own ways have no one set of weights to give to the reference.
        return [pair for pair in pairs if pair.index == 0 or not self.allows("local_steps")]

    @cached_property
    def is_pipeline(self) -> bool:
        """The ranks hold different layers, or some of them start their backward from a peer's gradient."""
        names = {frozenset(k for k, t in rank.tensors.items() if t.model) for rank in self.main.ranks}
        has_loss = {
            any(one.loss is not None for step in rank.steps for one in step.passes)
            for rank in self.main.ranks
        }
        return len(names) > 1 or len(has_loss) > 1

    @cached_property
    def split(self) -> set[str]:
        """Tensors that are sharded by hand, or by a framework that the probe does not know."""
        tensors = self.main.tensors
        keys = {key for key, tensor in tensors.items() if tensor.cut_up}
        keys |= {
            k for rank in self.main.ranks for k, t in rank.tensors.items() if t.shape != tensors[k].shape
        }
        if self.alone:
            whole = self.alone.tensors
            # Where one process holds more numbered layers than a rank, such as experts, ranks have their own.
            more = {_unnumbered(key) for key in whole.keys() - tensors.keys()}
            keys |= {key for key in tensors if _unnumbered(key) in more}
            return keys | {key for key in tensors if key in whole and whole[key].shape != tensors[key].shape}
        first, *others = self.main.ranks
        if others and self.steps and self.steps[0].rows[0] == self.steps[0].rows[1]:
            keys |= {k for k, error in errors(others[0].initial.table, first.initial.table).items() if error}
            keys -= first.initial.parts.keys()
        return keys

    @cached_property
    def keys(self) -> set[str]:
        """The tensors that can be judged. A framework's master copies have no gradient of their own."""
        passes = [one for step in self.main.steps for rank in step.ranks for one in rank.passes]
        reached = {key for one in passes for key in one.own.table}
        return {key for key, t in self.main.tensors.items() if t.model or key in reached} - self.split

    def only_judged(self, table: Table) -> Table:
        return {key: one for key, one in table.items() if key in self.keys}

    @cached_property
    def teams(self) -> list[list[int]]:
        """Ranks that compute one replica together, and so read the same rows."""
        ranks = range(self.ranks)
        if not self.steps:
            return [[rank] for rank in ranks]
        first = self.steps[0].ranks
        if self.split:
            by_rows = {tuple(own.rows): [r for r in ranks if first[r].rows == own.rows] for own in first}
            return list(by_rows.values())
        teams = {tuple(own.passes[0].partners if own.passes else ()) or (r,) for r, own in enumerate(first)}
        return [list(team) for team in sorted(teams)]
