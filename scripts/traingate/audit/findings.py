"""What a rule finds and what it covers, and the deliberate choices that can excuse it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from traingate.records.summary import ModulePlace

Phase = Literal[
    "init", "data", "forward", "gradient", "reduction", "clipping", "update", "evaluation", "resume"
]
PHASES: tuple[Phase, ...] = get_args(Phase)

Choice = Literal[
    "same_rows",
    "fixed_order",
    "mixed_rows",
    "evaluation_mode",
    "summed",
    "mean_of_means",
    "load_balancing",
    "kept_gradients",
    "edited_gradients",
    "rounded",
    "local_steps",
    "frozen",
    "schedule",
    "restarts",
    "skipped_batches",
    "edited_weights",
    "local_buffers",
    "same_noise",
    "inexact_evaluation",
    "evaluation_changes",
    "not_restored",
    "partial",
]
CHOICES: tuple[Choice, ...] = get_args(Choice)


@dataclass
class Finding:
    update: int
    phase: Phase
    message: str
    advice: str
    tensors: list[str] = field(default_factory=list)  # keys, the likeliest first
    choice: Choice | None = None  # declaring it excuses this finding
    alone: bool = False  # it is no effect of another finding, and has none
    indirect: bool = False  # seen only against the reference, which any other fault of the gradient upsets
    ranks: list[int] = field(default_factory=list)  # those that are wrong, where not all are
    place: ModulePlace | None = None  # the first module that differs
    stages: list[int] = field(default_factory=list)  # each rank's stage of a pipeline, where known

    @property
    def order(self) -> tuple[int, float]:
        place = PHASES.index(self.phase)
        late = self.indirect and self.phase in ("gradient", "reduction", "clipping")
        return self.update, PHASES.index("clipping") + place / 10 if late else place


class NotJudged(Exception):
    """Something that a pass needs could not be checked."""

    def __init__(self, reason: str, advice: str = "", tensors: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.reason, self.advice, self.tensors = reason, advice, list(tensors)


@dataclass
class Ruling:
    """What a rule gives."""

    findings: list[Finding] = field(default_factory=list)
    compared: str = ""  # what holds if nothing is found; empty if the rule had nothing to look at
    left_out: list[str] = field(default_factory=list)  # what it did not reach, for the verdict's scope
    unjudged: NotJudged | None = None  # a gap that keeps the audit from passing
    warnings: list[str] = field(default_factory=list)
    # By tensor and update: an error and its tolerance.
    errors: dict[tuple[str, int], tuple[float, float]] = field(default_factory=dict)


def spans(noun: str, numbers: Iterable[int]) -> str:
    """
    >>> spans("rank", [3]), spans("rank", [0, 1, 2, 5])
    ('rank 3', 'ranks 0-2, 5')
    """
    found: list[list[int]] = []
    for number in (ordered := sorted(numbers)):
        if found and found[-1][-1] == number - 1:
            found[-1][1:] = [number]
        else:
            found.append([number])
    return f"{noun}{'s' * (len(ordered) > 1)} " + ", ".join("-".join(map(str, span)) for span in found)


def worst_first(errors: Mapping[str, float], limit: float = 1.0) -> list[str]:
    return sorted((key for key, error in errors.items() if error > limit), key=lambda key: -errors[key])


def name_of(key: str) -> str:
    return key.partition("#")[0]


def listed(keys: Iterable[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b#2"]), listed("abcde")
    ('a', 'a and b', 'a, b and 3 more')
    """
    names = [name_of(key) for key in keys]
    if len(names) > 3:
        return f"{names[0]}, {names[1]} and {len(names) - 2} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def gradient_of(keys: list[str], total: int) -> str:
    """With its verb.

    >>> gradient_of(["a"], 3), gradient_of(["a", "b"], 3), gradient_of(["a", "b"], 2)
    ('the gradient of a is', 'the gradients of a and b are', 'the gradient of every tensor is')
    """
    if len(keys) == total > 1:
        return "the gradient of every tensor is"
    return f"the gradient of {listed(keys)} is" if len(keys) == 1 else f"the gradients of {listed(keys)} are"


def the_others(keys: list[str], total: int, words: str) -> str:
    return f"; the other {total - len(keys)} {words}" if total - len(keys) > 1 else ""


def times(factor: float) -> str:
    """
    >>> times(2), times(0.5), times(1.0004), times(1 / 65536)
    ('2.00 times', '0.50 times', '1.0004 times', '1.5e-05 times')
    """
    if not 0.05 <= abs(factor) < 1e5:
        return f"{factor:.2g} times"
    return f"{factor:.4f} times" if abs(factor - 1) < 0.02 else f"{factor:.2f} times"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
