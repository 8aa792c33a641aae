"""The software and GPUs that a case runs with, so that a later failure can say what changed."""

from __future__ import annotations

import os
import re
from functools import cache

from traingate.launch import software, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from traingate.records.job import Inventory, Job, Stage

_SECONDS = 60
_SCRIPT_BYTES = 2**16
_PYTHON = re.compile(r"python[\d.]*")
_LIBRARY_FOLDERS = (
    "/usr/local/cuda/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
)
# The trainer's own Python runs this. It imports no package, since PyTorch alone takes seconds.
_QUESTION = r"""
import os, sys
sys.stdout.write("\ntraingate\0python\0%s\0" % sys.version.split()[0])
for name in ("LD_LIBRARY_PATH", "CONDA_PREFIX"):
    sys.stdout.write("%s\0%s\0" % (name, os.environ.get(name, "")))
for folder in filter(os.path.isdir, sys.path):
    for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []:
        if name.endswith((".dist-info", ".egg-info")):
            sys.stdout.write("package\0%s\0" % os.path.join(folder, name))
    if os.path.isfile(folder + "/torch/version.py"):
        sys.stdout.write("torch\0%s\0" % open(folder + "/torch/version.py").read())
"""


def take_inventory(job: Job) -> Inventory:
    """What cannot be found out is left out: this never fails a case."""
    versions: dict[str, str] = {}
    installed: list[str] = []
    for stage in job["stages"]:
        env = _environment(job, stage)
        found: dict[str, str] = {}
        if software.runtime(job) != "pyxis" and (python := _python_of(job, stage, env)):
            command = (*software.for_ranks(job, stage), python, "-B", "-c", _QUESTION)
            found, packages, seen = _parsed(_answer(command, tuple(env.items())))
            installed += packages
            env |= seen
        found = ({} if job["container"] else _libraries(env)) | found
        for name, version in found.items():  # Stages may each have an environment of their own.
            if version not in (others := versions.setdefault(name, version)).split(", "):
                versions[name] = f"{others}, {version}"
    if job["container"]:
        versions["image"] = _image(job["container"]["image"])
    # A container's folders, and a node's own, cannot be looked at from elsewhere.
    shared = [] if job["container"] else [path for path in installed if not path.startswith("/usr/")]
    return {"versions": versions | _gpus(), "installed": sorted(set(shared))}


def _environment(job: Job, stage: Stage) -> dict[str, str]:
    """As a rank's, but with the probe off."""
    hidden = {*variables.hidden_names(job, []), *stage["env"]}
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    env |= {k: variables.expand_value(v, os.environ) for k, v in stage["env"].items() if v is not None}
    return {name: value for name, value in env.items() if not name.startswith("TRAINGATE_")}


def _python_of(job: Job, stage: Stage, env: dict[str, str]) -> str | None:
    command = stage["command"] or next(iter(stage["roles"].values()))["command"]
    is_activated = bool(software.for_ranks(job, stage))  # Then only the rank's own shell can find it.
    for word in _words([*job["wrapper"], *command], stage["cwd"], env, depth=2):
        if word.endswith("bin/activate"):
            word = word.removesuffix("activate") + "python"
        if _PYTHON.fullmatch(os.path.basename(word)):
            path = _located(word, stage["cwd"], env)
            if is_activated and not (path and os.sep in word):
                return word
            if path:
                return path
    return "python" if job["conda"] else None


def _words(words: list[str], cwd: str, env: dict[str, str], depth: int) -> Iterator[str]:
    """Those of a command, and after each that is a script, those of its text or of its #! line."""
    for word in words:
        for piece in dict.fromkeys([word, *re.split(r"""[\s;&|"'=()]+""", word)]):
            piece = re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], ""), piece)
            yield piece
            if depth and piece and (path := _located(piece, cwd, env)):
                yield from _words(_script_lines(path), cwd, env, depth - 1)


def _located(word: str, cwd: str, env: dict[str, str]) -> str | None:
    folders = [cwd] if os.sep in word else [*os.get_exec_path(env), cwd]
    paths = (os.path.join(cwd, folder, os.path.expanduser(word)) for folder in folders)
    return next(filter(os.path.isfile, paths), None) if "\0" not in word else None


@cache
def _script_lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            lines = os.fsdecode(file.read(_SCRIPT_BYTES)).splitlines() or [""]
    except OSError:
        return []
    if path.endswith((".sh", ".bash")) and not path.startswith("/usr/"):
        return [line for line in lines if not line.lstrip().startswith("#")]
    return [lines[0][2:]] if lines[0].startswith("#!") else []


@cache
def _answer(command: tuple[str, ...], env: tuple[tuple[str, str], ...] | None = None) -> str:
    import subprocess

    try:
        done = subprocess.run(
            command,
            env=None if env is None else dict(env),
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace")


def _parsed(answer: str) -> tuple[dict[str, str], list[str], dict[str, str]]:
    """Versions by name, the paths of the packages' records, and the variables that the Python saw."""
    fields = answer.partition("\ntraingate\0")[2].split("\0")
    versions: dict[str, str] = {}
    paths, seen = [], {}
    for what, text in zip(fields[::2], fields[1::2], strict=False):
        if what == "package":
            name, _, version = os.path.basename(text).rpartition(".")[0].partition("-")
            name = re.sub(r"[_.]+", "-", name).lower()
            versions.setdefault(f"package {name}", version.partition("-py")[0] or "unknown")
            if name.startswith("nvidia-nccl"):
                versions.setdefault("NCCL", version)
            paths.append(text)
        elif what == "torch":
            for name, version in re.findall(r"^(cuda|hip)\b.*= *['\"](.+)['\"]", text, re.MULTILINE):
                versions.setdefault(name.upper(), version)
        elif what == "python":
            versions["Python"] = text
        else:
            seen[what] = text
    return versions, paths, seen


def _libraries(env: dict[str, str]) -> dict[str, str]:
    """For a trainer that does not bring its own. A library's real name ends in its version."""
    conda = [f"{env['CONDA_PREFIX']}/lib"] if env.get("CONDA_PREFIX") else []
    found: dict[str, str] = {}
    for folder in filter(None, [*conda, *env.get("LD_LIBRARY_PATH", "").split(":"), *_LIBRARY_FOLDERS]):
        for name, file in (("CUDA", "libcudart.so"), ("NCCL", "libnccl.so.2")):
            if os.path.exists(path := os.path.join(folder, file)):
                found.setdefault(name, os.path.realpath(path).partition(".so.")[2] or "unknown")
    return found


def _image(image: str) -> str:
    """A file may be built again under its old name."""
    return f"{image} ({os.path.getsize(image):,} bytes)" if os.path.isfile(image) else image


@cache
def _gpus() -> dict[str, str]:
    """Those of the node on which the job starts."""
    if _located("nvidia-smi", "/", dict(os.environ)):
        listing = _answer(("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"))
        rows = [line.rpartition(", ") for line in listing.splitlines() if ", " in line]
        found = {"GPU": {row[0] for row in rows}, "driver": {row[2] for row in rows}}
    elif os.path.isdir("/sys/module/amdgpu"):
        found = {
            "GPU": _texts("/sys/class/drm/card*/device/product_name"),
            "driver": _texts("/sys/module/amdgpu/version"),
        }
    else:
        return {}
    return {name: ", ".join(sorted(values)) for name, values in found.items() if values}


def _texts(pattern: str) -> set[str]:
    import glob

    found = set()
    for path in glob.glob(pattern):
        try:
            with open(path) as file:
                found.add(file.read().strip())
        except OSError:
            continue
    return found - {""}
