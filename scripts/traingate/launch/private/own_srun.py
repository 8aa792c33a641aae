"""The srun that a command calls by itself. Its tasks are kept private too, and it can be cut down to one."""

from __future__ import annotations

import os
import re

ONE_NODE = "TRAINGATE_ONE_NODE"  # set once the job has given its other nodes back; the probe reads it too
WIDE = "wide"  # in the probe's folder: the command has called an srun that one node cannot serve
ONE_TASK = ["--nodes=1", "--ntasks=1", "--ntasks-per-node=1"]  # Of two such options, the later one counts.
_SWITCHES = (
    "contiguous disable-status exact exclusive external-launcher get-user-env hold immediate "
    "kill-on-bad-exit label multi-prog nice no-allocate no-kill overcommit overlap oversubscribe "
    "preserve-env propagate pty quiet quit-on-interrupt reboot spread-job test-only unbuffered "
    "use-min-nodes verbose whole x11 "
)
_SHORT_SWITCHES = "EHIKOQXZklsuv"
_TIED_TO_NODES = r"-[wrxFG]|--(nodel|nodef|rel|exclude|het|ntasks-per-gpu|gpus(=|$))|.*arbitrary"
_MPI_DAEMONS = ("orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy")


def command_in(words: list[str]) -> int:
    """Where it begins. An option that is taken for a switch by mistake makes srun refuse, which is safe.

    >>> command_in("srun -l -N 2 -p test --mem=1G --label --gres gpu:1 -n4 python -u t.py".split())
    11
    """
    at = 1
    while at < len(words) and (word := words[at]).startswith("-"):
        if word == "--":
            return at + 1
        if word.startswith("--"):
            has_value = "=" not in word and not any(name.startswith(word[2:]) for name in _SWITCHES.split())
        else:
            has_value = len(word[1:].lstrip(_SHORT_SWITCHES)) == 1 and not word.startswith(("-K", "-k", "-I"))
        at += 1 + has_value
    return at


def is_wide(words: list[str]) -> bool:
    """Whether it names nodes, asks for the GPUs of all of them, or serves an mpirun.

    >>> [is_wide(f"srun {words}".split()) for words in ("-N2 t -w", "-w n2 t", "--gpus=8 t", "-N1 /a/orted")]
    [False, True, True, True]
    """
    is_tied = any(re.match(_TIED_TO_NODES, word) for word in words[1 : command_in(words)])
    return is_tied or any(os.path.basename(word) in (*_MPI_DAEMONS, ":") for word in words)


def cut_down(words: list[str]) -> None:
    at = command_in(words)
    at -= words[at - 1] == "--"
    words[at:at] = ONE_TASK
