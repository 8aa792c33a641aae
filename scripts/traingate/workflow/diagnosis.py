"""What `traingate doctor` checks on this machine: folders, the archive and programs."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from traingate import plugins
from traingate.errors import UserError
from traingate.records.job import Job
from traingate.records.plan import Plan
from traingate.records.starts import planned_stages, probe_options
from traingate.workflow.claims import is_running, read_claims
from traingate.workflow.prepare import find_conda

LOW_DISK_BYTES = 10**9
WEEKLY_SCRIPT = Path("weekly.sh")
_FIND_TORCH = "import importlib.util as found; raise SystemExit(not found.find_spec('torch'))"
_LAUNCHER_PROGRAMS = ("srun", "mpirun", "torchrun", "poprun", "jsrun")


class Observation(NamedTuple):
    level: Literal["ok", "warning", "FAILED"]
    text: str


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def check_folders(plan: Plan) -> Iterator[Observation]:
    for key in ("results", "archive_dir"):
        path = Path(plan["settings"][key])
        try:
            with tempfile.TemporaryDirectory(dir=nearest_folder(path), prefix=".doctor-") as trial:
                Path(trial, "draft").write_bytes(bytes(4096))
                Path(trial, "draft").replace(Path(trial, "file"))
                Path(trial, "link").symlink_to("file")
                free = shutil.disk_usage(trial).free
        except OSError as error:
            yield Observation("FAILED", f"{key}: cannot write in {path}: {error.strerror}")
        else:
            text = f"{key}: {path} is writable, with {free / 1e9:.1f} GB free"
            yield Observation("warning" if free < LOW_DISK_BYTES else "ok", text)
    results = Path(plan["settings"]["results"])
    for claim in read_claims(results):
        state = "is running" if is_running(results, claim) else "was killed; the next run cleans up after it"
        yield Observation("warning", f"the build {claim['build']} on {claim['host']} {state}")


def check_archive(plan: Plan) -> Iterator[Observation]:
    from traingate.archive.layout import list_builds
    from traingate.archive.reading import read_build

    try:
        builds = list_builds(Path(plan["settings"]["archive_dir"]), plan["site"], plan["tier"])
    except UserError as error:
        yield Observation("FAILED", f"archive: {error}")
        return
    problems: list[str] = []
    found = (read_build(build, problems) for build in builds[:20])
    endings = [f"; the last began on {old['started'][:10]}: {old['verdict']}" for old in found if old]
    yield from (Observation("warning", f"archive: {problem}") for problem in problems)
    last = endings[0] if endings else ""
    yield Observation("ok", f"archive: builds of this site and tier: {len(builds)}{last}")


def check_programs(plan: Plan, jobs: list[Job]) -> Iterator[Observation]:
    """The programs around the trainers."""
    for program, certain in sorted({pair for job in jobs for pair in _programs(job)}):
        if path := shutil.which(program):
            yield Observation("ok", f"{program} is {path}")
        elif certain:
            yield Observation("FAILED", f"{program} is not on PATH")
        else:
            yield Observation(
                "warning", f"{program} is not on PATH here; the case's own environment must bring it"
            )
    if any(job["modules"] for job in jobs) and not {"MODULESHOME", "LMOD_CMD"} & os.environ.keys():
        yield Observation("warning", "cases load modules, but this shell has no module system set up")
    if any(item["conda_file"] for item in plan["preparations"]) and not find_conda():
        yield Observation(
            "warning", "cases need a conda environment, but micromamba, mamba and conda are not on PATH"
        )
    if (notify := plan["settings"]["notify"]) and not shutil.which(notify[0]):
        yield Observation("FAILED", f"notify: {notify[0]} is not on PATH")


def check_trainers(jobs: list[Job], env: dict[str, str], where: str = "") -> Iterator[Observation]:
    """Those that run in the environment `env`, and bring none of their own."""
    starts = set()
    for job in jobs:
        for stage in () if _has_own_software(job) or job["wrapper"] else planned_stages(job):
            own = {name: stage["env"].get(name) for name in ("PATH", "PYTHONPATH")}
            paths = tuple((name, Template(text).safe_substitute(env)) for name, text in own.items() if text)
            for command in [role["command"] for role in stage["roles"].values()] or [stage["command"]]:
                if os.path.isabs(command[0]) or os.sep not in command[0]:
                    starts.add((command[0], paths, probe_options(stage) is not None))
    for program, paths, is_probed in sorted(starts):
        own_env = env | dict(paths)
        if not (path := shutil.which(program, path=own_env.get("PATH"))):
            if os.sep not in program and "$" not in program:  # An earlier stage may make a file.
                yield Observation("FAILED", f"{where}{program} is not on PATH")
        elif is_probed and re.fullmatch(r"python[\d.]*", os.path.basename(path)):
            if subprocess.run([path, "-c", _FIND_TORCH], env=own_env, capture_output=True).returncode:
                yield Observation("FAILED", f"{where}the trainer's Python is {path}, which has no PyTorch")
            else:
                yield Observation("ok", f"{where}the trainer's Python is {path}, which has PyTorch")
        elif (here := shutil.which(program)) and not paths and _folder_of(here) != _folder_of(path):
            yield Observation("warning", f"{where}{program} is {path}, but in this shell it is {here}")


def weekly_scheduler() -> str | None:
    """The one whose profile weekly.sh names."""
    text = WEEKLY_SCRIPT.read_text(errors="replace") if WEEKLY_SCRIPT.is_file() else ""
    profiles = re.findall(r"^[^#\n]*--profile[ =](\w+)(?!\S)", text, re.MULTILINE)
    return next((name for name in profiles if name in plugins.built_in("scheduler")), None)


def check_weekly_script(jobs: list[Job]) -> Iterator[Observation]:
    """Cron gives it none of this shell's environment."""
    if not (script := WEEKLY_SCRIPT).is_file():
        return
    if b"--print-paths" not in script.read_bytes():
        yield Observation(
            "warning", f"{script} was not tried: it lacks --print-paths, which that of `init` has"
        )
        return
    env = {"HOME": os.path.expanduser("~"), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(["bash", script, "--print-paths"], env=env, capture_output=True, text=True)
    if done.returncode or len(lines := done.stdout.splitlines()) < 2:
        yield Observation("FAILED", f"{script} fails in cron's environment: {done.stderr.strip()[-400:]}")
        return
    gate, env["PATH"] = lines[-2:]
    if not os.access(gate, os.X_OK):
        yield Observation("FAILED", f"{script}: there is no {gate}; set `venv` in it")
    yield from check_trainers(jobs, env, f"with the `trainer_bin` of {script}, ")


def _folder_of(program: str) -> str:
    return os.path.realpath(os.path.dirname(program))


def _has_own_software(job: Job) -> bool:
    return bool(job["conda"] or job["modules"] or job["container"])


def _programs(job: Job) -> Iterator[tuple[str, bool]]:
    """Each with whether it has to be found in our own environment."""
    certain = not _has_own_software(job)
    for stage in job["stages"]:
        launcher = stage["launcher"]
        if launcher.get("program"):
            yield launcher["program"][0], certain
        elif launcher["kind"] in _LAUNCHER_PROGRAMS:
            yield launcher["kind"], certain
    if job["wrapper"]:
        yield job["wrapper"][0], False
    if job["container"] and job["container"].get("runtime", "apptainer") == "apptainer":
        yield "apptainer", not job["modules"]
