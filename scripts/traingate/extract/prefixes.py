"""The labels that launchers put before each rank's lines."""

import re
from itertools import pairwise

# Open MPI, with any time stamp: [1,0]<stdout>: or [job@1,0][host:12]<stdout>:
_OPEN_MPI = re.compile(
    r"(?:\[?[A-Z]\w\w \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\]?)?"
    r"\[[\w.@-]{1,200},(\d{1,7})\](?:\[[^\]]{0,200}\])?<std(?:out|err|diag)>: ?"
)
_TORCHRUN = re.compile(r"\[(?:rank|default|trainer|worker) ?(\d{1,7})\]: ?")
# srun's "0: " and MPICH's "[0] " could as well be a trainer's own words.
_BARE = re.compile(r" {0,6}(\d{1,6}):(?: |$)|\[(\d{1,6})\](?: |$)")
_MPICH_AFTER_NUMBER = re.compile(r"(?:(?<=[\d%])|(?<=nan)|(?<=inf))(?=\[\d{1,6}\] )")
_TORCHRUN_AFTER_TEXT = re.compile(r"(?<=[^\s:])(?=\[(?:rank|default)\d{1,7}\]:)")
MAY_HAVE_PREFIX = re.compile(r"\[| {0,6}\d{1,6}:|[A-Z]\w\w \w{3} [ \d]\d ")


def split_prefix(line: str, known_rank: int | None) -> tuple[str, int | None, int | None]:
    """The line's own text, its rank, and the outer label's number where labels are nested.

    >>> split_prefix("[1,3]<stdout>:loss 1", None), split_prefix(" 1: [default3]:loss 1", None)
    (('loss 1', 3, None), ('loss 1', 3, 1))
    >>> split_prefix("12: loss 1", 0)
    ('12: loss 1', 0, None)
    """
    if not MAY_HAVE_PREFIX.match(line):
        return line, known_rank, None
    outer = None
    if match := _OPEN_MPI.match(line):
        line, outer = line[match.end() :], int(match[1])
    elif match := _BARE.match(line):
        number = int(match[1] or match[2])
        if known_rank in (None, number):
            line, outer = line[match.end() :], number
    inner = None
    while match := _TORCHRUN.match(line):  # torchrun's local rank, then perhaps PyTorch's global one
        line, inner = line[match.end() :], int(match[1])
    if inner is not None:
        return line, inner, outer
    return line, known_rank if outer is None else outer, None


def numbers_are_steps(text: str) -> bool:
    """Whether lines start with a count that only rises. A few ranks that each speak once look the same.

    >>> numbers_are_steps("[10] a\\n[20] a\\n[30] a\\n"), numbers_are_steps("0: a\\n1: a\\n2: a\\n")
    (True, False)
    """
    numbers = [int(match[1] or match[2]) for match in map(_BARE.match, text[:20_000].split("\n")) if match]
    is_few_ranks = len(numbers) <= 16 and numbers == list(range(len(numbers)))
    return len(numbers) > 2 and not is_few_ranks and all(a < b for a, b in pairwise(numbers))


def has_bare_prefix(line: str) -> bool:
    return _BARE.match(line) is not None


def split_interrupted(line: str, known_rank: int | None) -> list[str]:
    """Launchers start one rank's text in the middle of another's unfinished line.

    >>> split_interrupted("[1] loss=0.15[0] loss=0.05", None)
    ['[1] loss=0.15', '[0] loss=0.05']
    """
    if line.count("<std") > 1:
        starts = [0, *[match.start() for match in _OPEN_MPI.finditer(line)][1:]]
        return [line[start:end] for start, end in zip(starts, [*starts[1:], len(line)], strict=True)]
    if line.count("]:") > 1 and _TORCHRUN.match(line):
        return _TORCHRUN_AFTER_TEXT.split(line)
    if known_rank is None and line.startswith("[") and has_bare_prefix(line):
        return _MPICH_AFTER_NUMBER.split(line)
    return [line]
