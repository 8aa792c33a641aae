"""The line of a crashed case's log that names the cause."""

import re

from traingate.report.words import last_lines

# The likeliest first. Of each kind the last line counts, since a trainer may survive earlier errors.
_ERRORS = [
    re.compile(r"(?<![\w.])(?!\S*ChildFailed)[\w.]*[A-Z]\w*(Error|Exception)(: (?![\d.e+-]+$).*|$)"),
    re.compile(r"(?<![\w.])Exception: .*|(?<=what\(\):  ).*"),
    re.compile(
        r"(?i).*(out of memory|segmentation fault|no space left|core dumped|bad_alloc|assertion.*failed).*"
    ),
    re.compile(r"(?i).*(?<![\w/-])(error|fatal|panic)\b[:\]] *[^\s\d.+-].*"),
]
_HARMLESS = re.compile(r"(?i)warn|^\s+(raise|except|File) ")


def last_error(log: str) -> str:
    r"""
    >>> last_error("step 1\n[rank1]: torch.OutOfMemoryError: CUDA out of memory\nbye")
    'torch.OutOfMemoryError: CUDA out of memory'
    >>> last_error("test error: 0.25\nWarning: ImportError: no apex")
    ''
    """
    lines = [line for line in reversed(last_lines(log, 25).split("\n")) if not _HARMLESS.search(line)]
    for pattern in _ERRORS:
        for line in lines:
            if found := pattern.search(line):
                return found[0].strip()
    return ""


def without_numbers(text: str) -> str:
    """One fault gives the same words, though with other sizes, ranks and paths in each case.

    >>> without_numbers("tried to allocate 2.5 GiB in /a/b")
    'tried to allocate # GiB in #'
    """
    return re.sub(r"\S*[\d/]\S*( [KMG]i?B(?=\.))?", "#", text)[:80]
