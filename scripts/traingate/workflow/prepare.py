"""Make data or a conda environment once, for all the builds that share its folder."""

import os
import shutil
import time
from pathlib import Path

from traingate.launch.children import Children
from traingate.launch.failure import Failure
from traingate.launch.faults import describe
from traingate.launch.runner import guarded
from traingate.records.plan import Preparation
from traingate.workflow.claims import claim_path, new_claim, take

HEARTBEAT_SECONDS = 2.0


def prepare(preparation: Preparation) -> bool:
    """Whether the folder is ready. If not, FOLDER.log says why, and the next call starts afresh."""
    ready = Path(f"{preparation['folder']}.ready")
    if not _is_ready(preparation):
        status = guarded(lambda children: _claim_and_make(preparation, children))
        if status > 128:
            raise SystemExit(status)
    return ready.exists()


def _is_ready(preparation: Preparation) -> bool:
    return os.path.exists(f"{preparation['folder']}.ready") and os.path.isdir(preparation["folder"])


def _claim_and_make(preparation: Preparation, children: Children) -> int:
    folder = preparation["folder"]
    claims, claim = Path(f"{folder}.claims"), new_claim(preparation["name"], os.urandom(6).hex(), os.getpid())
    own = claim_path(claims, claim["call"])
    try:
        while not (children.interrupted or _is_ready(preparation) or not take(claims, claim, lambda _: True)):
            children.wait(0.2)
        if not (children.interrupted or _is_ready(preparation)):
            _make(preparation, children, own)
            Path(f"{folder}.ready").touch()
    except Failure as failure:
        with open(f"{folder}.log", "a") as log:
            print(f"traingate: {failure.reason}", file=log)
    except OSError as error:
        os.write(2, f"traingate: cannot prepare {preparation['name']}: {error}\n".encode(errors="replace"))
    finally:
        own.unlink(missing_ok=True)
    return 128 + children.interrupted if children.interrupted else 0


def _make(preparation: Preparation, children: Children, claim: Path) -> None:
    folder, name = Path(preparation["folder"]), preparation["name"]
    Path(f"{folder}.ready").unlink(missing_ok=True)
    Path(f"{folder}.log").write_text("")
    if folder.exists():
        shutil.rmtree(folder)  # what an unfinished attempt left
    if conda_file := preparation["conda_file"]:
        command, cwd = conda_command(conda_file, str(folder)), os.path.dirname(conda_file)
    else:
        folder.mkdir()
        command, cwd = preparation["command"], str(folder)
    env = {**os.environ, "PYTHONUNBUFFERED": "1"}
    if conda_file:
        env.update(
            CONDA_CHANNELS="conda-forge", CONDA_DEFAULT_CHANNELS="conda-forge", CONDA_ALWAYS_YES="true"
        )
    deadline = time.monotonic() + preparation["timeout"]
    children.start_measuring()
    ending = children.start(command, env, cwd, f"{folder}.log")
    try:
        while not (ending["time"] or children.interrupted):
            if (left := deadline - time.monotonic()) <= 0:
                raise Failure("timeout", f"{name} timed out after {preparation['timeout']:g} s")
            children.wait(min(left, HEARTBEAT_SECONDS))
            os.utime(claim)
    finally:
        children.end()
    if children.output.fault:
        raise Failure("lost", children.output.fault)
    if ending["code"] or ending["stopped"]:
        raise Failure("crashed", f"{name} was stopped" if ending["stopped"] else describe(name, ending))


def find_conda() -> str | None:
    """Activation turns these commands into shell functions, and leaves their paths in two variables."""
    beside = [os.path.dirname(os.environ[name]) for name in ("MAMBA_EXE", "CONDA_EXE") if name in os.environ]
    path = os.pathsep.join([*os.get_exec_path(), *beside])
    return next(
        filter(None, (shutil.which(name, path=path) for name in ("micromamba", "mamba", "conda"))), None
    )


def conda_command(conda_file: str, prefix: str) -> list[str]:
    tool = find_conda()
    if tool is None:
        raise Failure("crashed", f"{conda_file} needs micromamba, mamba or conda, and none is on PATH")
    target = ["--prefix", prefix, "--file", conda_file]
    if os.path.basename(tool) == "micromamba":
        return [tool, "create", "--yes", *target, "--override-channels", "--channel", "conda-forge"]
    return [tool, "env", "create", *target]
