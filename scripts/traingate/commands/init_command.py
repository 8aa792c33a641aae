"""Make a ready workflow folder: a Snakefile, config/ with example suites, envs/, profiles and weekly.sh.

traingate init gate && cd gate && traingate run
"""

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from traingate.errors import UserError
from traingate.records.assets import workflow_root

WEEKLY = "weekly.sh"
SNAKEFILE = '''"""Suites are in config/suites, sites in config/sites, and settings in config/config.yaml."""

from traingate import SNAKEFILE


# The rules come from the installed traingate, so an upgrade needs no change here.
include: SNAKEFILE


rule default:
    input:
        rules.gate.output,
    default_target: True
'''


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="made if absent; no file in it is overwritten"
    )


def main(arguments: argparse.Namespace) -> int:
    root, folder = workflow_root(), arguments.folder
    shipped = [
        path for name in ("config", "envs") for path in sorted((root / name).rglob("*")) if path.is_file()
    ]
    copies = {folder / path.relative_to(root): path for path in shipped}
    profiles = [path.name for path in (root / "config/profiles").iterdir()]
    for target in (folder / "Snakefile", folder / WEEKLY, *(folder / name for name in profiles), *copies):
        if target.exists() or target.is_symlink():
            raise UserError(f"{target} exists already; nothing was written")
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (folder / "Snakefile").write_text(SNAKEFILE)
    (folder / WEEKLY).write_text(_with_this_shells_paths((root / "examples/ci" / WEEKLY).read_text()))
    (folder / WEEKLY).chmod(0o755)
    for name in profiles:  # `--profile NAME` looks here.
        (folder / name).symlink_to(f"config/profiles/{name}")
    print(
        f"Ready. Next:\n  cd {shlex.quote(str(folder))}\n  traingate run    # or: snakemake --profile slurm"
    )
    return 0


def _with_this_shells_paths(script: str) -> str:
    python, sbatch = shutil.which("python") or sys.executable, shutil.which("sbatch") or "/usr/bin/sbatch"
    paths = {"VENV": sys.prefix, "TRAINER_BIN": os.path.dirname(python), "SLURM_BIN": os.path.dirname(sbatch)}
    return re.sub(
        r"\$\{TRAINGATE_(\w+):-[^}]*\}",
        lambda line: f"${{TRAINGATE_{line[1]}:-{shlex.quote(os.path.abspath(paths[line[1]]))}}}",
        script,
    )
