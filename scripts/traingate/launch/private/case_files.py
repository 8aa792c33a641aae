"""What a case keeps only while it runs: the rows that the probe recorded, and what each start wrote."""

from __future__ import annotations

import os
from contextlib import suppress

from traingate.launch.private.view import OURS, SHARED_MEMORY, View, copy_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from traingate.records.job import Job, Stage

_ROWS, _LAYERS = "work/.replay", "work/.files"
_KEEP = "keep"  # a file among the rows, so that whoever tidies up after a killed runner knows
# Each cache's variable, and where it is by default. Not all of ~/.cache, where some keep checkpoints.
_CACHES = {
    "HF_HOME": "{cache}/huggingface",
    "HF_HUB_CACHE": "",
    "HF_DATASETS_CACHE": "",
    "TORCH_HOME": "{cache}/torch",
    "TORCH_EXTENSIONS_DIR": "{cache}/torch_extensions",
    "TORCHINDUCTOR_CACHE_DIR": "{temporary}/torchinductor_{user}",
    "TRITON_CACHE_DIR": "{home}/.triton/cache",
    "CUDA_CACHE_PATH": "{home}/.nv/ComputeCache",
}
_IN_A_HUB_CACHE = ("hub", "datasets", "modules")
_UNFINISHED = ("lock", ".incomplete", ".partial", ".tmp")


def layer(case_folder: str, start: str) -> str:
    return os.path.join(case_folder, _LAYERS, start)


def memory_layer(case_folder: str, start: str) -> str:
    import zlib

    if case_folder.startswith(f"{SHARED_MEMORY}/"):
        return layer(case_folder, start)
    return f"{SHARED_MEMORY}/{OURS}{os.geteuid()}-{zlib.crc32(os.fsencode(layer(case_folder, start))):08x}"


def real_folders(case_folder: str) -> list[str]:
    """Those in which the probe writes."""
    return [os.path.join(case_folder, "logs"), os.path.join(case_folder, _ROWS)]


def refusals_file(case_folder: str, start: str) -> str:
    return os.path.join(case_folder, "logs", f"{start}.refused")


def view_after(case_folder: str | os.PathLike[str], start: str) -> View:
    """The files as that start left them, for as long as its case runs."""
    folder = os.path.realpath(case_folder)
    return View(layer(folder, start), memory_layer(folder, start), real_folders(folder))


def create(job: Job) -> None:
    rows = os.path.join(job["folder"], _ROWS)
    if any(os.path.basename(rows) in (stage["env"].get("TRAINGATE_PROBE") or "") for stage in job["stages"]):
        os.mkdir(rows, 0o700)
        if job.get("keep_rows"):
            open(os.path.join(rows, _KEEP), "x").close()


def begin(job: Job, stage: Stage) -> None:
    """Its layer starts empty, or as a copy of the one that it comes after."""
    folder = os.path.realpath(job["folder"])
    os.makedirs(os.path.join(folder, _LAYERS), 0o700, exist_ok=True)
    if "after" in stage:
        import shutil

        def no_sockets(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if not _can_be_copied(os.path.join(parent, name))]

        shutil.copytree(layer(folder, stage["after"]), layer(folder, stage["name"]), True, no_sockets)
    # A trainer that empties or copies the folder which holds the results must not meet ours.
    view = view_after(folder, stage["name"])
    for path in (os.path.join(folder, _LAYERS), *real_folders(folder)):
        view.hide(path)
    open(refusals_file(folder, stage["name"]), "w").close()


def forget(job: Job, stage: Stage, probe_folder: str | None, logs: list[str]) -> None:
    """So that it can be started afresh."""
    remove_tree(layer(job["folder"], stage["name"]))
    remove_tree(probe_folder or "")
    for log in logs:
        os.unlink(os.path.join(job["folder"], log))


def refusals(job: Job, stage: Stage) -> list[str]:
    with open(refusals_file(job["folder"], stage["name"]), errors="replace") as file:
        found = list(dict.fromkeys(file.read().splitlines()))
    if not found:
        os.unlink(file.name)
    return found


def keep_caches(job: Job, stage: Stage) -> None:
    """So that no later start downloads or compiles the same again."""
    own, caches = layer(os.path.realpath(job["folder"]), stage["name"]), _caches(stage)
    for path in _files(own):
        if _is_cached(path, caches) and not any(name.endswith(_UNFINISHED) for name in path.split("/")[-3:]):
            _bring_out(own, path)


def keep_own_files(job: Job, stage: Stage) -> None:
    """What it wrote in the case's folder is evidence."""
    folder = os.path.realpath(job["folder"])
    own = layer(folder, stage["name"])
    for path in _files(own + folder):
        _bring_out(own, folder + path)


def remove(folder: str) -> None:
    rows, layers = os.path.join(folder, _ROWS), os.path.join(folder, _LAYERS)
    if not os.path.exists(os.path.join(rows, _KEEP)):
        remove_tree(rows)
    for start in os.listdir(layers) if os.path.isdir(layers) else ():
        remove_tree(memory_layer(os.path.realpath(folder), start))
    remove_tree(layers)


def remove_tree(path: str) -> None:
    """Folders that the trainer made read-only go too."""
    if os.path.isdir(path):
        import shutil

        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not (os.path.islink(folder) or os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
                    os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _files(top: str) -> Iterator[str]:
    """Files and links, each as what follows `top` in its path."""
    for parent, folders, files in os.walk(top):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for name in files + links:
            if not name.startswith(OURS) and _can_be_copied(f"{parent}/{name}"):
                yield f"{parent[len(top) :]}/{name}"


def _can_be_copied(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path) or os.path.isdir(path)


def _caches(stage: Stage) -> tuple[str, ...]:
    import getpass

    env: Mapping[str, str | None] = {**os.environ, **stage["env"]}
    home = env.get("HOME") or os.path.expanduser("~")
    places = {"home": home, "cache": env.get("XDG_CACHE_HOME") or f"{home}/.cache", "user": ""}
    places["temporary"] = env.get("TMPDIR") or "/tmp"
    with suppress(KeyError, OSError):
        places["user"] = getpass.getuser()
    found = {name: env.get(name) or default.format(**places) for name, default in _CACHES.items()}
    # People point these two at folders that hold their results as well.
    homes = [found.pop("HF_HOME"), found.pop("TORCH_HOME")]
    folders = [*found.values(), *(f"{home}/{name}" for home in homes for name in _IN_A_HUB_CACHE)]
    real = [os.path.realpath(os.path.join(stage["cwd"], folder)) + "/" for folder in folders if folder]
    return tuple(folder for folder in real if not f"{os.path.realpath(stage['cwd'])}/".startswith(folder))


def _is_cached(path: str, caches: tuple[str, ...]) -> bool:
    """Bytecode counts only beside an installed package that is really there."""
    package, is_bytecode, _ = path.rpartition("/__pycache__/")
    return path.startswith(caches) or bool(is_bytecode and "/lib/python3" in path and os.path.isdir(package))


def _bring_out(own: str, path: str) -> None:
    """Whole or not at all, and never in place of a file that is there."""
    if os.path.lexists(path):
        return
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            os.link(own + path, path, follow_symlinks=False)
        except OSError:  # It is on another file system.
            copy_whole(own + path, path)
