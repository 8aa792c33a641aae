"""The suite behind `traingate audit`, from a command as people paste it."""

import argparse
import os
import re
import shutil
from dataclasses import dataclass, field
from typing import Any, NoReturn

from traingate.config.fields import is_template
from traingate.errors import UserError

_TORCHRUN_MODULES = ("torch.distributed.run", "torch.distributed.launch")
# Where the ranks are, and how they meet, is the gate's business.
_PLACING = (
    "nnodes node-rank master-addr master-port rdzv-backend rdzv-endpoint rdzv-id rdzv-conf max-restarts "
    "monitor-interval start-method role tee redirects log-dir local-addr local-ranks-filter num-machines "
    "machine-rank main-process-ip main-process-port num-cpu-threads-per-process gpu-ids"
)
_ACCELERATE_VARIABLES = ("mixed-precision", "gradient-accumulation-steps", "dynamo-backend")


@dataclass
class OneRank:
    command: list[str]
    ranks: int | None = None  # as the launcher was told
    env: dict[str, str] = field(default_factory=dict)


def audit_suite(
    words: list[str], ranks: int | None, steps: int, allow: list[str], **probe: Any
) -> dict[str, Any]:
    """Two ranks, unless `ranks` or a launcher among the words says otherwise. `probe` adds keys."""
    rank = one_rank(words)
    if versus := probe.pop("versus", None):
        other = one_rank(versus)
        assignments = [f"{name}={value}" for name, value in other.env.items()]
        probe["versus"] = [*(["env", *assignments] if assignments else []), *map(as_text, other.command)]
        probe["versus_ranks"] = probe.get("versus_ranks") or other.ranks
    if probe.get("resume_with"):
        probe["resume_with"] = list(map(as_text, probe["resume_with"]))
    probe = {key: value for key, value in probe.items() if value is not None and value is not False}
    run = {
        "command": [as_text(word) for word in rank.command],
        "cwd": as_text(os.getcwd()),
        **({"env": rank.env} if rank.env else {}),
        "silence": "10m",
        "serial": True,  # Cases share a folder, and so whatever the trainer writes there.
        "probe": {"steps": steps, "reference": True, **probe},
    }
    check = {"kind": "audit", **({"allow": allow} if allow else {})}
    return {"matrix": {"ranks": [ranks or rank.ranks or 2]}, "run": run, "checks": [check]}


def as_text(word: str) -> str:
    """So that braces in a user's word are no template."""
    return re.sub(r"\{(?=[{%])", "{{ '{' }}", word) if is_template(word) else word


def one_rank(words: list[str]) -> OneRank:
    """
    >>> one_rank("A=2 py -m torch.distributed.run --nproc_per_node=3 t.py -x".split())
    OneRank(command=['py', 't.py', '-x'], ranks=3, env={'A': '2', 'LOCAL_WORLD_SIZE': '{{ ranks }}'})
    """
    env = {}
    while words and (assignment := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.DOTALL)):
        env[assignment[1]], words = as_text(assignment[2]), words[1:]
    if not words:
        raise UserError("give the trainer's command after --, as in: traingate audit -- python train.py")
    program = os.path.basename(words[0])
    if words[1:2] == ["-m"] and words[2:3] and words[2] in _TORCHRUN_MODULES:
        rank = _without_launcher(words[2], words[0], words[3:])
    elif program == "torchrun":
        rank = _without_launcher(program, _python_of(words[0]), words[1:])
    elif program == "accelerate" and words[1:2] == ["launch"]:
        rank = _without_launcher("accelerate launch", _python_of(words[0]), words[2:])
    elif program in ("mpirun", "mpiexec", "srun", "deepspeed", "horovodrun"):
        raise UserError(
            f"give the command of one rank, without {program}; --set run.launcher=… chooses a launcher"
        )
    else:
        rank = OneRank([_python_of("python"), *words] if _is_bare_script(words[0]) else words)
    rank.env = env | rank.env
    return rank


def _is_bare_script(word: str) -> bool:
    return word.endswith(".py") and not shutil.which(word)


def _python_of(program: str) -> str:
    """The one beside a launcher is the one that has its PyTorch."""
    beside = os.path.join(os.path.dirname(shutil.which(program) or ""), "python")
    return os.path.abspath(beside) if os.path.dirname(beside) and os.path.exists(beside) else "python"


class _LauncherFlags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(
            f"{self.prog}: {message}; give the command of one rank instead, as in: python train.py"
        )

    def flag(self, name: str, *more: str, **options: Any) -> None:
        self.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}", *more]), **options)


def _without_launcher(name: str, python: str, words: list[str]) -> OneRank:
    parser = _LauncherFlags(prog=name, add_help=False)
    for flag in (*_PLACING.split(), *_ACCELERATE_VARIABLES):
        parser.flag(flag)
    for flag in ("standalone", "no-python", "use-env", "multi-gpu", "cpu"):
        parser.flag(flag, action="store_true")
    parser.flag("nproc-per-node", "--num_processes", "--num-processes")
    parser.flag("module", "-m", action="store_true")
    parser.add_argument("script")
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    given = parser.parse_args(words)
    command = [given.script, *words[len(words) - len(given.rest) :]]
    if name == "torch.distributed.launch" and not given.use_env:
        command.insert(1, "--local-rank=${TRAINGATE_LOCAL_RANK}")
    if not given.no_python:
        command = [python, *(["-m"] if given.module else []), *command]
    env = {"LOCAL_WORLD_SIZE": "{{ ranks }}"} | ({"ACCELERATE_USE_CPU": "true"} if given.cpu else {})
    for key in (flag.replace("-", "_") for flag in _ACCELERATE_VARIABLES):
        if value := getattr(given, key):
            env[f"ACCELERATE_{key.upper()}"] = as_text(value.upper() if key == "dynamo_backend" else value)
    count = given.nproc_per_node or ""
    return OneRank(command, int(count) if count.isdecimal() else None, env)
