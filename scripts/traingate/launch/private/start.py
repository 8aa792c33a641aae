"""Runs one command with a private view of the files. It stands before the command of each rank."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import sys
from contextlib import suppress

from traingate.launch import RUNNER
from traingate.launch.private import calls, case_files
from traingate.launch.private.tracer import Tracer
from traingate.launch.private.view import SHARED_MEMORY, View, refusal
from traingate.launch.unprobed import Unprobed, options_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

VARIABLE = "TRAINGATE_PRIVATE"  # for the probe: the file in which to say what it refused
_BOOT = os.path.join(os.path.dirname(os.path.dirname(RUNNER[-1])) + "_probe", "boot")
# What these start is no child of theirs, and so would write to the real files.
_ELSEWHERE = (
    *("ssh", "rsh", "pdsh", "sbatch", "bsub", "blaunch", "qsub", "qrsh", "docker", "kubectl"),
    *("tmux", "systemd-run", "at", "batch"),
)
_SRUN_SWITCHES = (
    "contiguous disable-status exact exclusive external-launcher get-user-env hold immediate "
    "kill-on-bad-exit label multi-prog nice no-allocate no-kill overcommit overlap oversubscribe "
    "preserve-env propagate pty quiet quit-on-interrupt reboot spread-job test-only unbuffered "
    "use-min-nodes verbose whole x11 "
)
_SRUN_SHORT_SWITCHES = "EHIKOQXZklsuv"
# The launcher around us keeps files there that its ranks must really share with it.
_LAUNCHERS_FOLDERS = ("PMIX_SERVER_TMPDIR", "OMPI_MCA_orte_jobfam_session_dir")


def main(case_folder: str, name: str, *command: str) -> int:
    start = PrivateStart(case_folder, name)
    if os.environ.get(VARIABLE) == start.refusals and not os.path.exists(start.hidden_from_it):
        _execute(list(command))  # It is traced already.
    try:
        status = start.run(list(command))
    except OSError as error:
        start.refuse(f"this system does not let traingate watch the trainer's files ({error.strerror})")
        return 1
    if os.WIFSIGNALED(status):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    return os.WEXITSTATUS(status)


class PrivateStart:
    def __init__(self, case_folder: str, name: str) -> None:
        self._words = [*RUNNER, "--private", case_folder, name]
        self._case_folder, self._name = os.path.realpath(case_folder), name
        self.refusals = case_files.refusals_file(self._case_folder, name)
        self.hidden_from_it = os.path.dirname(case_files.layer(self._case_folder, name))

    def run(self, command: list[str]) -> int:
        folder = self._case_folder
        own, memory = case_files.layer(folder, self._name), case_files.memory_layer(folder, self._name)
        real = case_files.real_folders(folder)
        launchers = {
            os.path.realpath(os.environ[name]) for name in _LAUNCHERS_FOLDERS if os.environ.get(name)
        }
        real += [
            path for path in launchers if os.path.basename(path).startswith(("pid.", "jf.", "pmix", "spmix"))
        ]
        view = View(own, memory, real)
        in_use = _hold(memory) if memory != own and os.path.isdir(SHARED_MEMORY) else None
        os.environ[VARIABLE] = self.refusals
        try:
            answers = calls.Calls(view, self._executing, self.refuse)
            tracer = Tracer(answers.answer)
            return tracer.run(lambda: self._begin(command), self._watch, calls.PICKED, calls.ABSENT)
        finally:
            if in_use is not None:
                with suppress(BlockingIOError):  # The last rank on a node tidies up.
                    fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    case_files.remove_tree(memory)

    def refuse(self, reason: str) -> OSError:
        print(f"traingate: {reason}", file=sys.stderr, flush=True)
        with open(self.refusals, "a") as file:
            file.write(f"{reason}\n")
        return refusal(errno.EPERM)

    def _watch(self) -> None:
        """The tasks of the command's own srun are below no other process of ours."""
        if "SLURM_STEP_ID" in os.environ:
            folder = os.path.join(self._case_folder, "logs", "probe", self._name)
            Unprobed(options_in(os.environ) or {"folder": folder, "steps": True}).watch()

    def _begin(self, command: list[str]) -> NoReturn:
        if os.path.exists(self.hidden_from_it):
            raise OSError(errno.ENOSYS, "its system calls are not reported")
        _execute(command)

    def _executing(self, program: str, words: list[str], variables: list[str]) -> None:
        name = os.path.basename(program)
        if name in _ELSEWHERE:
            raise self.refuse(f"the command calls {name}, which starts processes out of traingate's reach")
        if name == "srun" and any(word.startswith("--multi-prog") for word in words):
            raise self.refuse("srun --multi-prog starts processes out of traingate's reach")
        if (
            name == "srun"
            and (at := command_after_srun(words)) < len(words)
            and words[at : at + 5] != self._words[:5]
        ):
            words[at:at] = self._words
        if any(variable.startswith("TRAINGATE_PROBE=") for variable in variables):
            _lead_to_the_probe(variables)


def command_after_srun(words: list[str]) -> int:
    """Where it begins. An option that is taken for a switch by mistake makes srun refuse, which is safe.

    >>> command_after_srun("srun -l -N 2 -p test --mem=1G --label --gres gpu:1 -n4 python -u t.py".split())
    11
    """
    at = 1
    while at < len(words) and (word := words[at]).startswith("-"):
        if word == "--":
            return at + 1
        if word.startswith("--"):
            has_value = "=" not in word and not any(
                name.startswith(word[2:]) for name in _SRUN_SWITCHES.split()
            )
        else:
            has_value = len(word[1:].lstrip(_SRUN_SHORT_SWITCHES)) == 1 and not word.startswith(
                ("-K", "-k", "-I")
            )
        at += 1 + has_value
    return at


def _lead_to_the_probe(variables: list[str]) -> None:
    """A script may have set PYTHONPATH anew."""
    path = next((variable[11:] for variable in variables if variable.startswith("PYTHONPATH=")), "")
    if os.path.basename(_BOOT) != os.path.basename(first := path.partition(":")[0]) or "_probe" not in first:
        variables[:] = [variable for variable in variables if not variable.startswith("PYTHONPATH=")]
        variables.append(f"PYTHONPATH={_BOOT}{':' * bool(path)}{path}")


def _hold(folder: str) -> int:
    """Makes the folder if need be, and locks it against removal while this process lives."""
    while True:
        os.makedirs(folder, 0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            held = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            fcntl.flock(held, fcntl.LOCK_SH)
            if os.fstat(held).st_uid != os.geteuid():
                raise OSError(errno.EEXIST, f"{folder} is another user's")
            if os.path.samestat(os.fstat(held), os.stat(folder)):
                return held


def _execute(command: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        cause = "command not found" if error.errno == errno.ENOENT else error.strerror
        print(f"traingate: {command[0]}: {cause}", file=sys.stderr, flush=True)
    os._exit(127)
