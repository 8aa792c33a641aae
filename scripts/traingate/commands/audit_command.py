"""Audit a PyTorch trainer, unchanged, and name the update, phase and tensor of its first fault.

The command after -- runs in the current folder, and changes none of your files. It may start its own
ranks, as torchrun does; if not, traingate starts it once for each. Other flags are those of `traingate run`.

  traingate audit -- python train.py --batch 32
  traingate audit -- accelerate launch --config_file fsdp.yaml train.py
  traingate audit --ranks 4 --steps 50 --profile slurm -- python train.py
  traingate audit --yaml -- python train.py > config/suites/audit.yaml
"""

import argparse
import hashlib
import io
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from traingate.audit.findings import CHOICES
from traingate.commands import run_command
from traingate.commands.options import settings_from, split_trainer_args
from traingate.errors import UserError
from traingate.generate.audit import USUAL_RANKS, audit_suite
from traingate.generate.stages import AUDIT_STEPS
from traingate.launch import devices
from traingate.records.files import write_text
from traingate.records.results_folder import make_ignored_folder

VERSUS = "--versus"
_NOTICE = "The trainer will make {steps} updates as it is, and then a few in a second layout."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"traingate audit [flags] [flags of run] -- COMMAND… [{VERSUS} COMMAND…]"
    parser.add_argument(
        "--ranks",
        type=count,
        metavar="N",
        help="how many ranks (default: the command's own; else 2, or 1 on one GPU)",
    )
    add_steps(parser)
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="CHOICE",
        help=f"declare a deliberate choice, or CHOICE:GLOB for some tensors: {', '.join(CHOICES)}",
    )
    parser.add_argument(
        "--versus-ranks", type=count, metavar="N", help="the ranks of the second layout (default: 1)"
    )
    parser.add_argument(
        "--resume-with",
        type=words_of,
        metavar="WORDS",
        help="also audit a resume, as in --resume-with='--resume {checkpoint}'; empty if it needs no words",
    )
    parser.add_argument("--in-place", action="store_true", help="let the trainer write to your real files")
    parser.add_argument("--keep-rows", action="store_true", help="keep the recorded rows of your data")
    parser.add_argument("--yaml", action="store_true", help="print the suite instead of running it")
    run_command.add_arguments(parser)
    names = next(action for action in parser._actions if action.dest == "suites")
    names.metavar, names.help = "-- COMMAND", "the trainer's command"


def add_steps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--steps",
        type=count,
        default=AUDIT_STEPS,
        metavar="N",
        help="how many updates (default: %(default)s)",
    )


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    usage, parser.usage = parser.usage, None  # Run's parser finds its own flags in the full usage.
    if "--" not in argv and not {"-h", "--help"} & set(argv):
        raise UserError(f"the trainer's command must follow --\nusage: {usage}")
    own, _ = split_trainer_args(argv)
    if VERSUS in own:
        raise UserError(f"{VERSUS} and its command follow the first command\nusage: {usage}")
    if "--resume-with" in own[:-1]:  # Its value looks like a flag.
        at = own.index("--resume-with")
        argv = [*argv[:at], "=".join(argv[at : at + 2]), *argv[at + 2 :]]
    return run_command.parse(parser, argv)


def main(arguments: argparse.Namespace) -> int:
    if arguments.suites:
        raise UserError(f"{arguments.suites[0]}: an audit takes no suite; the trainer's command follows --")
    words, versus = split_at_versus(arguments.trainer_args)
    probe = {key: getattr(arguments, key) for key in ("versus_ranks", "resume_with", "in_place", "keep_rows")}
    suite = audit_suite(
        words,
        arguments.ranks,
        arguments.steps,
        arguments.allow,
        usual_ranks(arguments),
        versus=versus,
        **probe,
    )
    if arguments.yaml:
        # A suite that is saved in this folder moves with it, and never audits another checkout.
        if (saved := Path("/dev/stdout").resolve()).is_relative_to(Path.cwd()) and saved.is_file():
            suite["run"]["cwd"] = os.path.relpath(Path.cwd(), saved.parent)
        print(as_yaml(suite), end="")
        return 0
    arguments.trainer_args = []
    arguments.suites = [str(write_suite("audit", suite, Path(settings_from(arguments).results)))]
    print(_NOTICE.format(steps=arguments.steps), file=sys.stderr, flush=True)
    return run_command.main(arguments)


def usual_ranks(arguments: argparse.Namespace) -> int:
    """Two ranks cannot share a GPU. A node without a rank would only idle."""
    overrides = settings_from(arguments).set
    nodes, gpus = (str(overrides.get(f"run.{key}", "")) for key in ("nodes", "gpus_per_node"))
    is_here = not any(word.startswith(("--profile", "--executor")) for word in arguments.snakemake)
    per_node = int(gpus) if gpus.isdecimal() else len(devices.visible(os.environ)) * is_here
    return max(int(nodes) if nodes.isdecimal() else 1, min(USUAL_RANKS, per_node or USUAL_RANKS))


def split_at_versus(words: list[str]) -> tuple[list[str], list[str] | None]:
    if VERSUS not in words:
        return words, None
    first, second = words[: words.index(VERSUS)], words[words.index(VERSUS) + 1 :]
    if not first or not second or VERSUS in second:
        raise UserError(f"{VERSUS} stands once, between two commands")
    return first, second


def words_of(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"cannot split {text!r} into words: {error}") from None


def as_yaml(suite: dict[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = None, 10_000
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(suite, text)
    return text.getvalue()


def write_suite(name: str, suite: dict[str, Any], results: Path) -> Path:
    """It outlives the call, for resuming and repeating it. Its content names its folder."""
    text = as_yaml(suite)
    path = results / ".suites" / hashlib.sha256(text.encode()).hexdigest()[:8] / f"{name}.yaml"
    if not path.exists():
        make_ignored_folder(results / ".suites")
        write_text(path, text, private=True)
    return path


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"should be a whole number from 1, not {text!r}")
    return int(text)
