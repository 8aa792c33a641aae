"""What a rule finds, and the deliberate choices that can excuse it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Phase = Literal["init", "data", "forward", "gradient", "reduction", "clipping", "update"]
PHASES: tuple[Phase, ...] = get_args(Phase)

Choice = Literal[
    "same_rows",
    "fixed_order",
    "mixed_rows",
    "evaluation_mode",
    "summed",
    "mean_of_means",
    "kept_gradients",
    "edited_gradients",
    "rounded",
    "local_steps",
    "frozen",
    "schedule",
    "restarts",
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

    @property
    def order(self) -> tuple[int, float]:
        place = PHASES.index(self.phase)
        late = self.indirect and self.phase in ("gradient", "reduction", "clipping")
        return self.update, PHASES.index("clipping") + place / 10 if late else place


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
