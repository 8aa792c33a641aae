"""What a case runs with: its programs as planned, and the modules, container and conda around them."""

from __future__ import annotations

import os

from traingate.launch.failure import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.records.job import Job, Stage

_HERE = os.path.dirname(os.path.abspath(__file__))
_ACTIVATE = ["bash", os.path.join(_HERE, "activate.sh")]


def modules(job: Job) -> list[str]:
    return [*_ACTIVATE, "modules", *job["modules"], "--"] if job["modules"] else []


def _conda(job: Job) -> list[str]:
    return [*_ACTIVATE, "conda", job["conda"], "--"] if job["conda"] else []


def on_host(job: Job) -> list[str]:
    """For hooks, and for launchers, which often come from a module or from the conda environment."""
    return modules(job) + _conda(job)


def for_ranks(job: Job, stage: Stage) -> list[str]:
    """Pyxis has entered its image already, where the host's modules do not exist."""
    return ([] if runtime(job) == "pyxis" else modules(job)) + _apptainer(job, stage) + _conda(job)


def runtime(job: Job) -> str | None:
    return job["container"].get("runtime", "apptainer") if job["container"] else None


def mounts(job: Job, stage: Stage) -> list[str]:
    """The user's, and the folders that the case and the shim need."""
    given = list((job["container"] or {}).get("mounts", []))
    needed = [job["folder"], os.path.dirname(_HERE), *job["needs"].values()]
    if "TRAINGATE_PROBE" in stage["env"]:
        needed.append(os.path.dirname(_HERE) + "_probe")
    needed += [job["conda"]] if job["conda"] else []
    if not stage["cwd"].startswith(job["folder"] + os.sep) and os.path.isdir(stage["cwd"]):
        needed.append(stage["cwd"])
    pairs = [mount if ":" in mount else f"{mount}:{mount}" for mount in given]
    targets = {pair.split(":")[1] for pair in pairs}
    return pairs + [f"{path}:{path}" for path in dict.fromkeys(needed) if path not in targets]


def _apptainer(job: Job, stage: Stage) -> list[str]:
    container = job["container"]
    if not container or runtime(job) != "apptainer":
        return []
    words = [container.get("program") or "apptainer", "exec", "--pwd", stage["cwd"]]
    if _wants_gpus(job) and not {"--nv", "--rocm"} & set(container.get("options", [])):
        words.append("--nv")
    for mount in mounts(job, stage):
        words += ["--bind", mount]
    return [*words, *container.get("options", []), container["image"]]


def _wants_gpus(job: Job) -> bool:
    """Each scheduler has several ways to ask for GPUs. --nv does no harm where there is none."""
    options = job["submit_options"]
    return bool(job["gpus_per_node"]) or any("gpu" in word or word.startswith("-G") for word in options)


def check_programs(job: Job) -> None:
    for path, planned in job["programs"].items():
        try:
            found = os.stat(path)
            if (found.st_size, found.st_mtime_ns) == (planned["size"], planned["mtime_ns"]):
                continue
            import hashlib

            with open(path, "rb") as file:
                same = hashlib.file_digest(file, "sha256").hexdigest() == planned["sha256"]
        except OSError as error:
            raise Failure("crashed", f"{path} was there when planning, but now: {error.strerror}") from None
        if not same:
            raise Failure("crashed", f"{path} has changed since the build was planned")


def check_needs(job: Job) -> None:
    for name, folder in job["needs"].items():
        if not os.path.exists(f"{folder}.ready"):
            log = os.path.relpath(f"{folder}.log", job["folder"]) if os.path.exists(f"{folder}.log") else None
            raise Failure("crashed", f"the preparation of {name} failed; see {folder}.log", log)
    if job["conda"] and not job["container"] and not os.path.isdir(os.path.join(job["conda"], "bin")):
        raise Failure("crashed", f"there is no conda environment at {job['conda']}")
