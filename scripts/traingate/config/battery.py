"""The `battery` key of a suite file: a description of a trainer, from which suites are made."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from traingate.config.fields import Closed, Count, Text, Texts, Tolerance, Whole
from traingate.records.summary import State

PARTS = ("parity", "repeat", "resume", "audit")  # NAME.yaml gives the suites NAME_parity and so on
_TEMPLATE = re.compile(r"\{\{.*?\}\}")


def _with_value(flag: Any) -> Any:
    if not isinstance(flag, str):
        return flag
    if " " in _TEMPLATE.sub("", flag):
        raise ValueError('should be one argument, or a list such as [--flag, "{}"]')
    return [flag] if _has_value(flag) else [flag, "{}"]


def _has_value(word: str) -> bool:
    """A template is the value where it follows = or uses the battery's axes; else it only spells the flag."""
    return "{}" in word or bool(re.search(r"=.*\{\{|\{\{.*\b(accumulation|num_ranks)\b.*\}\}", word))


Flag = Annotated[
    list[Text],
    BeforeValidator(_with_value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}}),
]


class Flags(Closed):
    """Each is `--flag`, which the value follows, or an argument or list in which {} stands for the value."""

    batch: Flag | None = None
    """Rows in one update, over all ranks and micro-batches."""
    rank_batch: Flag | None = None
    """Rows of one rank in one update."""
    micro_batch: Flag | None = None
    """Rows of one rank in one forward pass."""
    accumulation: Flag | None = None
    """Micro-batches of one rank in one update."""
    global_accumulation: Flag | None = None
    """Micro-batches in one update over all ranks, for a trainer that divides them among its ranks."""
    seed: Flag | None = None
    """The seed of the initial weights and of the order of rows."""
    steps: Flag | None = None
    """The length of training, and so of the schedule."""
    stop: Flag | None = None
    """Stop after this step, leaving the schedule as it is."""
    save: Flag | None = None
    """Save a checkpoint on stopping. The value is a path; {step} is the step."""
    save_every: Flag | None = None
    """With `probe`, in place of `stop` and `save`: updates between the trainer's periodic checkpoints."""
    resume: Flag | None = None
    """Continue from a checkpoint. A list with no {} is a bare switch, here and for `save`."""

    @property
    def set_the_batch(self) -> bool:
        return bool(self.batch or self.rank_batch or self.micro_batch)

    @model_validator(mode="after")
    def _carry_their_values(self) -> Self:
        for name, words in self:
            if name in ("save", "resume") or words is None:
                continue
            if not any("{}" in word or "{{" in word for word in words):
                raise ValueError(f"`{name}` needs {{}} where its value goes")
        return self


class Logged(Closed):
    """The trainer's names for its metrics."""

    loss: Text = "loss"
    """Of each step, over the whole batch."""
    grad_norm: Text | None = None
    """Of each step. Adam hides a wrong gradient scale from the loss, but not from this."""
    checksum: Text | None = None
    """A number computed from the weights, which every rank logs."""
    test_rows: Text | None = None
    """How many rows the evaluation counted."""
    test_loss: Text | None = None
    """Of the last evaluation, over all ranks."""
    test_accuracy: Text | None = None
    """Of the last evaluation, over all ranks."""
    step_time: Text | None = None
    """In seconds."""
    reductions: Text | None = None
    """How many times the ranks exchanged gradients."""
    memory: Text | None = None
    """In megabytes; by default the peak that the gate measures."""


class Limits(Closed):
    """By default a loss or norm may also differ by one unit of its last printed digit."""

    repeat: Tolerance = 0
    """Relative, between a run and its repeat."""
    loss: Tolerance = 1e-5
    """Relative, and absolute for a loss below 1."""
    grad_norm: Tolerance = 1e-4
    """Relative."""
    weights: Tolerance = 1e-4
    """Between a resumed and a straight run; relative, and absolute for a weight below 1."""
    test_loss: Tolerance = 1e-4
    """Relative."""
    test_accuracy: Tolerance = 1e-4
    """Relative."""
    step_time: Tolerance = 3
    """The share by which the fastest step may be slower than the one it is compared with."""
    memory: Tolerance = 0.1
    """The share by which a long run may outgrow a short one."""


class Battery(Closed):
    """A description of a trainer, from which suites are made. With `probe`, every other key is optional."""

    probe: bool = False
    """Judge a PyTorch trainer by the probe's fingerprints, so that it need log and save nothing for this."""
    flags: Flags = Field(default_factory=Flags)
    """How to set things on the trainer's command line. What has no flag is listed as not covered."""
    logs: Logged = Field(default_factory=Logged)
    """The trainer's names for its metrics. With `probe`, only those that are given here are compared."""
    batch: Count | None = None
    """The global batch of every run. With `probe`, by default 4 rows for each micro-batch."""
    train_rows: Count | None = None
    """With `batch`, it places the ends of epochs."""
    epoch_steps: Count | None = None
    """Updates in one epoch, in place of `train_rows`. Resumes run on the fewest of `ranks` above 1."""
    test_rows: Count | None = None
    """The right count for `logs.test_rows`."""
    drop_last: bool = False
    """The trainer leaves out an epoch's short last batch."""
    local_loss: bool = False
    """Each rank logs the loss of its own rows. It is then compared only on even shards."""
    weights: Text | None = None
    """A glob that matches one file of final weights for each rank. It may hold {stage}."""
    checkpoint: Text | None = None
    """With `probe`: the path of a periodic checkpoint, for `flags.resume`. It may hold {stage}, {step}, a
    format such as {step:06d}, and {epoch}, which counts from 0."""
    checkpoint_every: Count | None = None
    """With `probe`: updates between checkpoints. Give it where the trainer has no `flags.save_every`."""
    not_restored: list[State] = []
    """With `probe`: what the trainer is known not to restore. It is listed as not covered."""
    allow: Texts = []
    """With `probe`: deliberate choices that the audit should not report, such as `summed`."""
    ranks: Annotated[list[Count], Field(min_length=1)] = [2, 3]
    """Rank counts to compare with one rank. With `probe`, by default only 2."""
    accumulation: Count = 4
    """Micro-batches to compare with one."""
    seed: Whole = 1
    """The value of `flags.seed`."""
    steps: Annotated[Count, Field(ge=12)] | None = None
    """By default two and a half epochs, and at least 40, or 20 with `probe`."""
    tolerances: Limits = Field(default_factory=Limits)
    """For what is logged. The defaults suit float32 on CPUs; `traingate calibrate` measures your noise."""

    @model_validator(mode="after")
    def _fits_the_probe(self) -> Self:
        given = [
            key for key in ("checkpoint", "checkpoint_every", "not_restored", "allow") if getattr(self, key)
        ]
        given += ["flags.save_every"] if self.flags.save_every else []
        if given and not self.probe:
            raise ValueError(f"`{given[0]}` needs `probe: true`")
        if not self.probe and not self.batch:
            raise ValueError("give `batch`, or `probe: true` for a PyTorch trainer")
        if self.train_rows and not (self.batch or self.flags.set_the_batch):
            raise ValueError("`train_rows` needs `batch`; or give `epoch_steps`")
        return self
