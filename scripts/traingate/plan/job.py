"""From a case's rendered `run` section to the job that the runner gets."""

import glob
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from traingate.config.yaml_file import Document, KeyPath
from traingate.generate.stages import conductor_of, probe_variables
from traingate.plan.programs import Programs
from traingate.records.job import Hook, Job, Program, Role, Stage
from traingate.records.plan import CaseKey, PlannedJob, PlannedSuite

_SHAPE = (
    "ranks",
    "nodes",
    "cpus_per_rank",
    "gpus_per_node",
    "memory_mb",
    "partition",
    "account",
    "submit_options",
    "exclusive",
    "serial",
    "pack",
    "retries",
)


DEFAULT_TIMEOUT = 3600.0
MAIN_STAGE = "main"
_SCHEDULING = ("pack", "retries", "serial", "programs", "fingerprint", "keep_rows", "is_short")
_NOT_THE_LAUNCH = (*_SCHEDULING, "timeout", "silence", "memory_mb", "account", "needs")


class JobMaker:
    def __init__(
        self, document: Document, suite_dir: str, trainer_args: list[str], programs: Programs, will_run: bool
    ) -> None:
        """`will_run` is false for a skipped suite, whose files need not exist."""
        self.will_run = will_run
        self.document, self.suite_dir = document, suite_dir
        self.trainer_args, self.programs = trainer_args, programs

    def make(
        self, run: dict[str, Any], folder: str, ranks: int, conda: str | None, needs: dict[str, str]
    ) -> Job:
        if run["stages"] and (run["command"] or run["roles"]):
            raise self.document.error(("run", "stages"), "give only one of `command`, `roles` and `stages`")
        stages = [
            self._stage(name, stage, run, folder, ranks, ("run", "stages", name))
            for name, stage in (run["stages"] or {}).items()
        ] or [self._stage(MAIN_STAGE, run, run, folder, ranks, ("run",))]
        job = Job(
            folder=folder,
            fingerprint="",
            stages=stages,
            ranks=max(stage["ranks"] for stage in stages),
            nodes=run["nodes"],
            cpus_per_rank=run["cpus_per_rank"],
            gpus_per_node=run["gpus_per_node"],
            memory_mb=run["memory"],
            timeout=run["timeout"] or sum(stage["timeout"] or DEFAULT_TIMEOUT for stage in stages),
            silence=run["silence"],
            partition=run["partition"],
            account=run["account"],
            submit_options=run["submit_options"],
            exclusive=run["exclusive"],
            serial=run["serial"],
            pack=run["pack"],
            retries=run["retries"],
            inherit=run["inherit"],
            wrapper=run["wrapper"],
            conda=conda,
            modules=run["modules"],
            container=run["container"],
            before=self._hooks(run, "before"),
            after=self._hooks(run, "after"),
            programs=self._programs(stages, run["wrapper"]),
            needs=needs,
        )
        if not run["timeout"] and (
            run.get("conducted") or all(map(_is_cut_short, (run["stages"] or {}).values() or [run]))
        ):
            job["is_short"] = True
        if run.get("conducted"):
            job["conductor"] = conductor_of(folder)
        if run["probe"] and run["probe"]["keep_rows"]:
            job["keep_rows"] = True
        if stages[0]["launcher"]["kind"] != "none":
            job["nodes"] = min(job["nodes"], job["ranks"])  # A node with no rank would only idle.
        inputs = [os.path.join(glob.escape(self.suite_dir), pattern) for pattern in run["inputs"]]
        for pattern in inputs:
            if self.will_run and not self.programs.matches(pattern):
                raise self.document.error(("run", "inputs"), f"no file matches {pattern}")
        job["fingerprint"] = _digest(job, _SCHEDULING, self.programs.digest(job["programs"], inputs))
        return job

    def _stage(
        self, name: str, own: dict[str, Any], run: dict[str, Any], folder: str, ranks: int, path: KeyPath
    ) -> Stage:
        if bool(own["command"]) == bool(own["roles"]):
            raise self.document.error(path, "needs one of `command`, `roles` and `stages`, and not empty")
        roles = {
            label: Role(
                command=role["command"] + self.trainer_args,
                count=role["count"],
                env=role["env"],
                server=role["server"],
            )
            for label, role in (own["roles"] or {}).items()
            if role["count"]
        }
        launcher = _set_only(own["launcher"] or run["launcher"] or {"kind": "local"})
        if own["roles"]:
            if all(role["server"] for role in roles.values()) or not all(
                r["command"] for r in roles.values()
            ):
                raise self.document.error((*path, "roles"), "needs commands, and a role that is no server")
            if launcher["kind"] == "local":
                launcher = {"kind": "roles"}
        elif launcher["kind"] == "roles":
            raise self.document.error((*path, "launcher"), "this launcher needs `roles`, not `command`")
        cwd, env = own["cwd"] or run["cwd"], run["env"] | own["env"]
        probe = own["probe"] or run["probe"]
        stage = Stage(
            name=name,
            command=own["command"] + self.trainer_args if own["command"] else [],
            roles=roles,
            ranks=sum(role["count"] for role in roles.values()) or own["ranks"] or ranks,
            env=env | probe_variables(probe, folder, name, env),
            cwd=os.path.normpath(os.path.join(self.suite_dir, cwd)) if cwd else f"{folder}/work",
            timeout=None if own is run else own["timeout"],
            launcher=launcher,
        )
        if (
            probe
            and probe["enabled"]
            and (probe["reference"] if probe["in_place"] is None else not probe["in_place"])
        ):
            stage["private"] = True
        return stage

    def _hooks(self, run: dict[str, Any], key: str) -> list[Hook]:
        hooks = [Hook(command=h["command"], per_node=h["per_node"]) for h in run[key] if h["enabled"]]
        if not all(hook["command"] for hook in hooks):
            raise self.document.error(("run", key), "a hook's command is empty")
        return hooks

    def _programs(self, stages: list[Stage], wrapper: list[str]) -> dict[str, Program]:
        programs: dict[str, Program] = {}
        for stage in stages:
            for command in (
                stage["command"],
                *(role["command"] for role in stage["roles"].values()),
                wrapper,
            ):
                if command:
                    programs |= self.programs.of(command, stage["cwd"], stage["env"])
        return programs


def _is_cut_short(stage: dict[str, Any]) -> bool:
    """As those of `traingate compare` are."""
    return not stage["timeout"] and bool(stage["probe"]) and stage["probe"]["in_place"] is not None


def launch_signature(job: Job) -> str:
    """The same for two cases that run the same thing in the same way."""
    untimed: Job = {**job, "stages": [{**stage, "timeout": None} for stage in job["stages"]]}
    return _digest(untimed, _NOT_THE_LAUNCH, "")


def _digest(job: Job, without: tuple[str, ...], extra: str) -> str:
    text = json.dumps([value for key, value in job.items() if key not in without])
    anywhere = text.replace(json.dumps(job["folder"])[1:-1], "")
    return hashlib.sha256((anywhere + extra).encode()).hexdigest()[:24]


def _set_only(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def plan_jobs(
    suites: list[PlannedSuite], done: set[CaseKey], seconds: Mapping[CaseKey, float]
) -> list[PlannedJob]:
    """The cases that have yet to train, packed into jobs."""
    jobs: list[PlannedJob] = []
    for suite in suites:
        open_jobs: dict[str, PlannedJob] = {}
        for case in suite["cases"]:
            key, job = (suite["name"], case["id"]), case["job"]
            if case["skip"] or job is None or key in done:
                continue
            shape = repr([job.get(name) for name in _SHAPE]) if job["pack"] > 1 else case["id"]
            if shape not in open_jobs or len(open_jobs[shape]["cases"]) == job["pack"]:
                open_jobs[shape] = PlannedJob(suite=suite["name"], cases=[], seconds=None)
                jobs.append(open_jobs[shape])
            planned = open_jobs[shape]
            planned["cases"].append(case["id"])
            if key in seconds:
                planned["seconds"] = (planned["seconds"] or 0) + seconds[key]
    # A job of unknown length may be the longest.
    return sorted(jobs, key=lambda job: -(job["seconds"] or float("inf")))
