"""Replacing PyTorch's functions, in such a way that a fault of the probe's never harms the trainer."""

from __future__ import annotations

import functools
import traceback
from types import ModuleType
from typing import Any, Callable

from traingate_probe.journal import leave_note
from traingate_probe.options import Options

captures: set[int] = set()  # CUDA graphs under way. A copy to the host would break them.


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """The replacement gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        return replacement(original, *arguments, **keywords)

    if isinstance(owner, ModuleType):  # So that it is pickled by this name.
        replaced.__module__, replaced.__qualname__ = owner.__name__, name
    setattr(owner, name, replaced)


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """An exception is left for the gate, which then passes nothing, and the result is None.

    So it is while a CUDA graph is captured, when the function is not called.
    """

    @functools.wraps(function)
    def tried(*arguments: Any, **keywords: Any) -> Any:
        try:
            return None if captures else function(*arguments, **keywords)
        except Exception:
            leave_note(Options().folder, "problem", traceback.format_exc())
            return None

    return tried
