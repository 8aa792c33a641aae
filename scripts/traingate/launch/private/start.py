"""Runs one command with a private view of the files. It stands before the command of each rank."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import sys
from contextlib import suppress

from traingate.launch import RUNNER
from traingate.launch.private import calls, case_files, own_srun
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
        self._probe_folder = os.path.join(self._case_folder, "logs", "probe", name)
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
            Unprobed(options_in(os.environ) or {"folder": self._probe_folder, "steps": True}).watch()

    def _begin(self, command: list[str]) -> NoReturn:
        if os.path.exists(self.hidden_from_it):
            raise OSError(errno.ENOSYS, "its system calls are not reported")
        _execute(command)

    def _executing(self, program: str, words: list[str], variables: list[str]) -> None:
        name = os.path.basename(program)
        if name in _ELSEWHERE:
            raise self.refuse(f"the command calls {name}, which starts processes out of traingate's reach")
        if name == "srun":
            self._calling_srun(words)
        if any(variable.startswith("TRAINGATE_PROBE=") for variable in variables):
            _lead_to_the_probe(variables)

    def _calling_srun(self, words: list[str]) -> None:
        if any(word.startswith("--multi-prog") for word in words):
            raise self.refuse("srun --multi-prog starts processes out of traingate's reach")
        if own_srun.is_wide(words):
            os.makedirs(self._probe_folder, exist_ok=True)
            open(os.path.join(self._probe_folder, own_srun.WIDE), "w").close()
        if (at := own_srun.command_in(words)) < len(words) and words[at : at + 5] != self._words[:5]:
            words[at:at] = self._words
            if own_srun.ONE_NODE in os.environ:
                own_srun.cut_down(words)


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
