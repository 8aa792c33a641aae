"""A trainer's command as people paste it. It runs as it is; this only tells how to start it, and on what.

A command with a launcher that is not seen here still works, a little later: the probe sees its ranks come up.
"""

import os
import re
import shutil
from dataclasses import dataclass, field
from typing import Any

from traingate.config.fields import is_template
from traingate.errors import UserError

_LAUNCHERS = (
    r"torchrun|torch\.distributed\.(?:run|launch)|accelerate(?: launch|\.commands\.launch)|deepspeed|composer"
    r"|mpirun(?:\.\w+)?|mpiexec(?:\.\w+)?|srun|horovodrun|tune run|fabric run"
)
_RUN_ANOTHER = r"env|uv|conda|mamba|micromamba|poetry|pixi|pdm|nice|nohup|time|timeout|numactl|python[\d.]*"
_SHELLS = ("sh", "bash", "zsh", "dash")
_PROCESSES = r"--nproc(?:[-_]per[-_]node)?"
_COUNTS = rf"{_PROCESSES}|--num[-_](?:processes|gpus)|--ntasks|--?np?"
_PER_NODE = "--ntasks-per-node"
_NODES = r"--nnodes|--num[-_](?:machines|nodes)|--nodes|-N"
_CONTAINER_PATH_OPTIONS = (
    "--bind",
    "-B",
    "--overlay",
    "-o",
    "--home",
    "-H",
    "--pwd",
    "--cwd",
    "--workdir",
    "-W",
)


@dataclass
class Pasted:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    launches: bool = False  # it starts its own ranks
    ranks: int | None = None  # as its launcher was told
    nodes: int = 1
    container: dict[str, Any] | None = None

    def run_keys(self) -> dict[str, Any]:
        """For a suite's `run`."""
        keys = {
            "command": list(map(as_text, self.command)),
            "env": self.env,
            "launcher": "itself" if self.launches else None,
            "nodes": self.nodes if self.nodes > 1 else None,
            "container": self.container,
        }
        return {key: value for key, value in keys.items() if value}


def as_text(word: str) -> str:
    """So that braces in a user's word are no template."""
    return re.sub(r"\{(?=[{%])", "{{ '{' }}", word) if is_template(word) else word


def read_pasted(words: list[str]) -> Pasted:
    """
    >>> read_pasted("A=2 uv run torchrun --nproc_per_node=3 t.py -n 5".split()).ranks
    3
    """
    pasted = Pasted(words)
    while words and (assignment := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.DOTALL)):
        pasted.env[assignment[1]], words = as_text(assignment[2]), words[1:]
    if words[1:2] == ["exec"] and os.path.basename(words[0]) in ("apptainer", "singularity"):
        pasted.container, words = _container(words)
    if not words:
        raise UserError("give the trainer's command after --, as in: traingate audit -- python train.py")
    interpreter = {".py": "python", ".sh": "bash"}.get(os.path.splitext(words[0])[1])
    pasted.command = words = [interpreter, *words] if interpreter and not shutil.which(words[0]) else words
    pasted.launches = launches(words)
    if launcher := _from_the_launcher_on(words):
        _read_sizes(pasted, launcher)
    return pasted


def launches(words: list[str]) -> bool:
    """Whether a launcher leads the command, or is called by the shell script that does."""
    called = rf"(?m)^[^#\n]*?(?<![\w.=-])(?<!install )(?:{_LAUNCHERS})\s+(?:[-\\$\"]|python|\S+\.py)"
    return bool(_from_the_launcher_on(words) or re.search(called, _script(words)))


def _container(words: list[str]) -> tuple[dict[str, Any], list[str]]:
    """traingate starts the container itself, since the probe and the private files must be inside it."""
    for at, word in enumerate(words[2:], 2):
        is_image = "://" in word or word.endswith((".sif", ".simg", ".img")) or os.path.lexists(f"{word}/usr")
        if is_image and not word.startswith("-") and words[at - 1] not in _CONTAINER_PATH_OPTIONS:
            options = list(map(as_text, words[2:at]))
            return {"image": as_text(word), "options": options, "program": as_text(words[0])}, words[at + 1 :]
    raise UserError(f"{words[0]} exec: none of the words after it is an image")


def _from_the_launcher_on(words: list[str]) -> list[str]:
    """Up to the trainer's own words. Empty if there is no launcher."""
    end = next((at for at, word in enumerate(words) if word.endswith((".py", ".sh"))), len(words))
    for at, word in enumerate(words[:end]):
        is_a_value = words[at - 1] in ("--extra", "--with", "--group", "-n", "--name") and at > 0
        if not is_a_value and re.match(
            rf"(?:{_LAUNCHERS})(?: |$)", " ".join([os.path.basename(word), *words[at + 1 : at + 2]])
        ):
            return words[at:end]
        if (at and words[at - 1] == "-m") or not re.fullmatch(_RUN_ANOTHER, os.path.basename(words[0])):
            break
    return []


def _read_sizes(pasted: Pasted, words: list[str]) -> None:
    text = " ".join(words).partition(" -m ")[0]

    def numbers(flags: str) -> list[int]:
        return [int(number) for number in re.findall(rf" (?:{flags})[= ]?(\d+)(?![\w.])", text)]

    pasted.nodes = max(numbers(_NODES), default=1)
    if not os.path.basename(words[0]).startswith(("srun", "mpi")) and pasted.nodes > 1:
        raise UserError(
            f"this command is one of {pasted.nodes} that run together, one on each node. Put srun before "
            f"it, or give the command of one rank, with --ranks and --set run.nodes={pasted.nodes}"
        )
    if len(re.findall(rf"(?:^|[ /])(?:{_LAUNCHERS})(?= |$)", text)) == 1:
        per_node = [count * pasted.nodes for count in numbers(_PER_NODE)]
        pasted.ranks = next(iter(numbers(_COUNTS) + per_node), None)
    else:
        pasted.ranks = next((pasted.nodes * count for count in numbers(_PROCESSES)), None)


def _script(words: list[str]) -> str:
    """The text of a shell script, or nothing."""
    is_shell = os.path.basename(words[0]) in _SHELLS
    if is_shell and any(re.fullmatch(r"-\w*c", word) for word in words[1:3]):
        return " ".join(words)
    path = next((word for word in words[1:] if not word.startswith("-")), "") if is_shell else words[0]
    if not os.path.isfile(path):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(2**18)
    return text if is_shell or re.match(r"#!.*sh\b", text) else ""
