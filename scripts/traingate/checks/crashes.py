"""Finds the crash that a log ends in. A pipe or a launch script can hide it from the exit status."""

import re
from collections.abc import Callable

from traingate.extract.prefixes import split_prefix

_TRACEBACK = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(r'File "([^"]+)", line \d+, in (\S+)')
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?:: .*|:?\s*)$")
# Python reports these errors of destructors, exit handlers and log handlers, and goes on.
_IGNORED = re.compile(r"Exception ignored|Error in atexit|--- Logging error")
_LIBRARY = re.compile(r"/lib(?:64)?/python[\d.]+t?/")
_NO_BACKGROUND_WORK = re.compile(r"-packages/|/runpy\.py|/process\.py")
_SIGNALS = "Segmentation fault|Killed|Terminated|Aborted|Bus error|Illegal instruction|Floating point \\w+"
# What shells, runtimes and launchers print when a process has died.
_DEATH = re.compile(
    rf"^(?:\S+: (?:line )?\d+:)?(?: *\d+ )?(?:{_SIGNALS})(?:: \d+)?(?: *\(core dumped\)|\s*$|  )"
    r"|^Fatal Python error|^terminate called|^F\d{4} [\d:.]+ |\*\*\* Process received signal"
    r"|^MPI_ABORT was invoked|called MPI_Abort|BAD TERMINATION OF ONE OF YOUR|exits with return code = "
    r"|^(?:mpirun|mpiexec|prterun) (?:noticed|detected|has exited)|^srun: error: .*tasks? \d"
    r"|^slurmstepd: error: .*(?:CANCELLED|oom.kill)|^thread 'main'.* panicked|^panic: |^ERROR: LoadError"
    r'|^Exception in thread "main"|^Error executing job with overrides|^LBANN error|^Execution halted'
)
# A program may print these and go on.
_ERROR = re.compile(
    r"^(?:[\w.]*[a-z]Error|Exception): (?!\d*\.\d+%?\s*$)|\b(?:FATAL|CRITICAL)\b\W+\w"
    r"|CUDA (?:error|out of memory)"
    r"|^\S+: (?:error: |can't open file|No module named|(?:line )?\d+: .*not found)"
)
# What a trainer prints when it answers a signal by saving, and then exits with 0.
_TERM = r"(?:\bSIG(?:TERM|INT|USR\d)\b|(?:termination|preemption|shutdown|stop) signal|signal\W{1,3}\d+\b)"
_SIGNALLED = re.compile(
    rf"\b(?:received|receiving|caught|got)\W+(?:an? |the |signal\W+)?{_TERM}"
    rf"|{_TERM}\W+(?:was )?(?:received|caught)"
    r"|^\W*SIG(?:TERM|INT)\b[:,!]|Detected KeyboardInterrupt",
    re.IGNORECASE,
)
_LAST_WORDS = 30  # lines after that, in which it may finish a step and save
_ONE_DIGIT = str.maketrans("023456789", "1" * 9)

# Of some of a log's lines: how far training has come, and how many other results there are.
Progress = Callable[[list[str]], tuple[int, int]]


def final_crash(lines: list[str], progress: Progress, reached_total: Callable[[], bool]) -> str:
    """The line that tells of it, or nothing. An error after which training went on is no crash."""
    kinds = set("\n".join(lines).translate(_ONE_DIGIT).split("\n"))  # A long log has few.
    signs = _TRACEBACK, _DEATH, _ERROR, _SIGNALLED
    if not any(sign.search(split_prefix(kind, None)[0]) for kind in kinds for sign in signs):
        return ""
    texts = [split_prefix(line, None)[0] for line in lines]
    latest: dict[bool, tuple[int, int, str]] = {}  # by whether it is fatal; where it starts and ends
    at = 0
    while at < len(texts):
        text, end = texts[at], at + 1
        if _TRACEBACK.search(text):
            end, text = _exception_below(texts, at)
            frames = [found.groups() for line in texts[at:end] if (found := _FRAME.search(line))]
            if not (_IGNORED.search("".join(texts[max(0, at - 1) : at])) or _is_background_work(frames)):
                # One that starts inside a function was caught there.
                is_fatal = not frames or frames[0][1] in ("<module>", "_run_module_as_main", "_bootstrap")
                if "ChildFailedError" in text and is_fatal in latest:  # torchrun's; the rank's own says more
                    text = f"{text.strip()} after {latest[is_fatal][2].strip()}"
                latest[is_fatal] = at, end, text
        elif (is_fatal := bool(_DEATH.search(text))) or _ERROR.search(text):
            latest[is_fatal] = at, end, text
        at = end
    for is_fatal, (start, end, text) in sorted(latest.items(), reverse=True):
        before, after = progress(lines[:start]), progress(lines[:start] + lines[end:])
        has_results, says_more = after[1] > before[1], any(map(str.strip, texts[end:]))
        if is_fatal:
            went_on = has_results and reached_total()
        else:
            went_on = has_results or (says_more and (not any(before) or reached_total()))
        if not (went_on or after[0] > before[0]):
            return text.strip()
    for at in reversed(range(len(texts))):
        if _SIGNALLED.search(texts[at]):
            went_on = progress(lines)[0] > progress(lines[: at + _LAST_WORDS])[0] or reached_total()
            return "" if went_on else texts[at].strip()
    return ""


def _exception_below(texts: list[str], start: int) -> tuple[int, str]:
    """Where a traceback ends, and its last line. Another process's lines may stand between."""
    indent = texts[start].index("Traceback")
    for at in range(start + 1, len(texts)):
        if _EXCEPTION.match(text := texts[at]) or _EXCEPTION.match(text := text[indent:]):
            return at + 1, text
        if text[:1].isalnum() and texts[at][:1].isalnum() and not indent:
            return at, texts[start]
    return start + 1, texts[start]


def _is_background_work(frames: list[tuple[str, ...]]) -> bool:
    """A library's thread or finalizer, which often trips over the end of a healthy run."""
    files = [file for file, _ in frames]
    return bool(files) and all(map(_LIBRARY.search, files)) and not _NO_BACKGROUND_WORK.search(files[0])
