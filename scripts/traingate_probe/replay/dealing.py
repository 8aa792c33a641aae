"""How the recorded micro-batches of all ranks are dealt to one process.

whole:  each micro-batch gets all rows of the update. A right trainer then gives the large batch's gradient.
across: micro-batch j gets micro-batch j of every rank, as a loss that gathers the ranks' rows needs it.
apart:  each micro-batch comes as it was, as batch statistics, mixup and a full device need it. If the process
        accumulates fewer than all ranks did, it makes the update in parts, and only the last part steps.
own:    nothing is dealt. A schedule hands on rows at other places in the code, where they cannot be met.
"""

from __future__ import annotations

from typing import Any


def dealt(dealing: str, ranks: list[list[Any]], turn: int) -> list[Any]:
    """The pieces that make one micro-batch. `turn` counts the requests for this stream in this step."""
    ranks = [pieces for pieces in ranks if pieces and dealing != "own"]
    if dealing == "across":
        return [pieces[turn % len(pieces)] for pieces in ranks]
    every = [piece for pieces in ranks for piece in pieces]
    return [every[turn % len(every)]] if dealing == "apart" and every else every


class Carry:
    """The gradients of an update's earlier parts. They join the last part's before anything clips them."""

    def __init__(self) -> None:
        self.sums: dict[int, Any] = {}  # by the tensor's number, on the host

    def add(self, number: int, gradient: Any, share: float) -> None:
        part = gradient.to("cpu").float() * share
        self.sums[number] = self.sums[number] + part if number in self.sums else part

    def take(self, number: int, like: Any, factor: float) -> Any:
        return (self.sums.pop(number) * factor).to(like.device, like.dtype)
