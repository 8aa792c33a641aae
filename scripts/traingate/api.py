"""`traingate.audit` and `traingate.compare`: the commands of those names, for tests and scripts."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from traingate.commands.child import TRIAL
from traingate.records.results_folder import usable_results
from traingate.records.summary import CheckResult, Summary, without_drawings
from traingate.workflow.call_files import SUMMARY
from traingate.workflow.steps import read_summary

Word = str | os.PathLike[str]
Command = Sequence[Word | int | float] | str  # a text is split as a shell would split it


@dataclass(frozen=True, repr=False)
class Result:
    """True only if it passed. As text, it is what the terminal shows."""

    summary: Summary  # as in summary.json
    text: str
    report: Path | None  # that of a pass is kept only in a folder given as `results`

    @property
    def verdict(self) -> str:
        """One of pass, fail and error, which means that it was not judged."""
        return self.summary["verdict"]

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def findings(self) -> list[CheckResult]:
        """The checks that failed or were not judged, each cause before its effects."""
        checks = (check for suite in self.summary["suites"] for check in suite["checks"])
        return [check for check in checks if check["verdict"] in ("fail", "error")]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        """The first finding, since pytest shows one line of it."""
        return "PASSED" if self.passed else self.text.partition("\n")[0]


def audit(
    command: Command,
    *,
    versus: Command | None = None,
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    **flags: object,
) -> Result:
    """Audit a trainer: `assert traingate.audit(["python", "train.py"], ranks=2)`.

    Other keywords are the flags of `traingate audit`. `env` adds variables. Bad usage raises ValueError.
    """
    second = [] if versus is None else ["--versus", *_words(versus)]
    return _call(["audit"], [*_words(command), *second], cwd, env, flags)


def compare(
    old: Word | Command,
    new: Word | Command,
    command: Command | None = None,
    *,
    cwd: Word | None = None,
    env: Mapping[str, str] | None = None,
    **flags: object,
) -> Result:
    """Compare two versions: `compare("HEAD", ".", COMMAND)`, or `compare(COMMAND, OTHER_COMMAND)`.

    Other keywords are the flags of `traingate compare`. `env` adds variables. Bad usage raises ValueError.
    """
    if command is not None and isinstance(old, str | os.PathLike) and isinstance(new, str | os.PathLike):
        return _call(["compare", os.fspath(old), os.fspath(new)], _words(command), cwd, env, flags)
    if command is None and not isinstance(old, os.PathLike) and not isinstance(new, os.PathLike):
        return _call(["compare"], [*_words(old), "--versus", *_words(new)], cwd, env, flags)
    raise ValueError("compare takes two versions and a command, or two commands")


def _call(
    start: list[str],
    words: list[str],
    cwd: Word | None,
    env: Mapping[str, str] | None,
    flags: dict[str, object],
) -> Result:
    kept = flags.pop("results", None)
    if flags.get("profile") and not kept:
        raise ValueError("with `profile`, give `results`: a folder that the cluster's nodes can see")
    results = Path(cwd or "", str(kept)).absolute() if kept else Path(tempfile.mkdtemp(prefix="traingate-"))
    build = usable_results(results) / f"{start[0]}-{os.urandom(4).hex()}"
    own = {"results": results, "archive_dir": results / "archive", "build": build.name}
    if taken := own.keys() & flags.keys():
        raise ValueError(f"{taken.pop()}: each call is a new build, and is not archived")
    result = None
    try:
        status, said = _show([*TRIAL, *start, *_flags(own | flags), "--", *words], cwd, env)
        if status == 2:
            raise ValueError(said.strip().rpartition("traingate: ")[2].rpartition(": error: ")[2])
        result = _result(build, status, said, keeps_a_pass=bool(kept))
        return result
    finally:
        if not kept and (result is None or result.passed):
            shutil.rmtree(results, ignore_errors=True)


def _show(command: list[str], cwd: Word | None, env: Mapping[str, str] | None) -> tuple[int, str]:
    """Its status and its output, which is printed too: pytest shows that under a failure."""
    lines = []
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                sys.stdout.write(line)
        except BaseException:  # such as a test's time limit
            process.terminate()
            process.communicate()
            raise
    return process.returncode, "".join(lines)


def _result(build: Path, status: int, said: str, keeps_a_pass: bool) -> Result:
    from traingate.report.terminal import print_verdict

    judged = next(build.glob(f"calls/*/{SUMMARY}"), None)
    summary = read_summary(judged) if judged else None
    if summary is None or (status == 0) != (summary["verdict"] == "pass"):
        raise RuntimeError(f"traingate ended with status {status}, and gave no verdict:\n{said[-4000:]}")
    report = build / "report.html" if status or keeps_a_pass else None
    text = io.StringIO()
    print_verdict(summary, build / "report.html", text)
    shown = text.getvalue().strip()
    return Result(without_drawings(summary), shown if report else shown.rpartition("\nReport: ")[0], report)


def _words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def _flags(given: Mapping[str, object]) -> Iterator[str]:
    """
    >>> list(_flags({"in_place": True, "ranks": None, "allow": ["a", "b"], "set": {"x": 1}}))
    ['--in-place', '--allow=a', '--allow=b', '--set=x=1']
    """
    for name, value in given.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={one}" for key, one in value.items())
        elif isinstance(value, list | tuple):
            yield from (
                f"{flag}={one}" for one in ([shlex.join(_words(value))] if name == "resume_with" else value)
            )
        elif value is not None and value is not False:
            yield f"{flag}={value}"
