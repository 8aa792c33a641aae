"""The `battery` key of a suite file: a description of a trainer, from which suites are made."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from traingate.config.fields import Closed, Count, Text, Tolerance, Whole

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
    steps: Flag | None = None
    """The length of training, and so of the schedule."""
    stop: Flag | None = None
    """Stop after this step, leaving the schedule as it is."""
    save: Flag | None = None
    """Save a checkpoint on stopping. The value is a path; {step} is the step."""
    resume: Flag | None = None
    """Continue from that checkpoint."""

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
    grad_norm: Text | None = None
    checksum: Text | None = None
    """A number computed from the weights, which every rank logs."""
    test_rows: Text | None = None
    """How many rows the evaluation counted."""
    test_loss: Text | None = None
    test_accuracy: Text | None = None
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
    weights: Tolerance = 1e-4
    """Between a resumed and a straight run; relative, and absolute for a weight below 1."""
    test_loss: Tolerance = 1e-4
    test_accuracy: Tolerance = 1e-4
    step_time: Tolerance = 3
    """The share by which the fastest step may be slower than the one it is compared with."""
    memory: Tolerance = 0.1
    """The share by which a long run may outgrow a short one."""


class Battery(Closed):
    flags: Flags
    logs: Logged = Field(default_factory=Logged)
    batch: Count
    """The global batch of every run."""
    train_rows: Count | None = None
    test_rows: Count | None = None
    drop_last: bool = False
    """The trainer leaves out an epoch's short last batch."""
    local_loss: bool = False
    """Each rank logs the loss of its own rows, not of the whole batch."""
    weights: Text | None = None
    """A glob that matches one file of final weights for each rank. It may hold {stage}."""
    ranks: Annotated[list[Count], Field(min_length=1)] = [2, 3]
    """Each is compared with one rank."""
    accumulation: Count = 4
    seed: Whole = 1
    steps: Annotated[Count, Field(ge=12)] | None = None
    """By default two and a half epochs, and at least 40."""
    tolerances: Limits = Field(default_factory=Limits)
