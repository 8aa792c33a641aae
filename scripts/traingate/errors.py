"""The one error that users see, and the words that help them fix it."""

from collections.abc import Iterable

TYPE_CHECKING = False  # typing would slow the start of every job.
if TYPE_CHECKING:
    from argparse import ArgumentParser


class UserError(Exception):
    """Bad input or usage. The message names file, place and cause, and is printed with no traceback."""


def did_you_mean(word: object, choices: Iterable[object]) -> str:
    """A clause to end a message with.

    >>> did_you_mean("modle", ["model", "batch"])
    "; did you mean 'model'?"
    >>> did_you_mean("x", ["model", "batch"])
    '; there are: batch, model'
    """
    from difflib import get_close_matches

    names = sorted({str(choice) for choice in choices})
    if near := get_close_matches(str(word).lower(), names, n=3):
        return f"; did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return ""
    return f"; there are: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}"


def flags_of(parser: "ArgumentParser") -> list[str]:
    """To sort words by, and to suggest. argparse has no public way to list them."""
    return [flag for action in parser._actions for flag in action.option_strings]
