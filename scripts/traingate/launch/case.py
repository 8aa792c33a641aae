"""One attempt at a case: its hooks, and its stages in order or as its conductor says."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from traingate.launch import endings, faults, software
from traingate.launch.came_up import CameUp
from traingate.launch.failure import Failure
from traingate.launch.inventory import take_inventory
from traingate.launch.launch import Launch
from traingate.launch.launcher import command_lines, layers_of
from traingate.launch.private import case_files, own_srun
from traingate.launch.software import check_needs, check_programs
from traingate.launch.watch import Watch
from traingate.records.origin import drop_outputs, note_touched, survey
from traingate.records.starts import probe_options
from traingate.schedulers.base import is_among

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from traingate.launch.children import Children
    from traingate.launch.conductor import Conductor
    from traingate.launch.shapes import Layer
    from traingate.records.job import Hook, Job, Log, Record, Stage, StageRecord
    from traingate.schedulers.base import Allocation

_CLEAN_UP_SECONDS = 60.0  # for the conductor and after-hooks, when a case has used up its time
_IN_PLACE = "With --in-place (`probe.in_place`) the trainer runs unhindered, and writes to your real files"
_NEEDS_NODES = "needs nodes that had been given back"
_AS_ASKED = ("like", "after", "rotate", "may_fail")


class Case:
    def __init__(
        self,
        job: Job,
        record: Record,
        children: Children,
        allocation: Allocation | None,
        save: Callable[[], None],
    ) -> None:
        """`save` stores the record. It is called before each launch, and raises if that must not start."""
        self.save = save
        self.job = job
        self.record = record
        self.children = children
        self.allocation = allocation
        self.seconds_left = job["timeout"]
        self.hook_logs: list[Log] = []
        self.nodes: dict[str, None] = {}
        self.daemons: frozenset[int] = frozenset()  # left by before-hooks; they live as long as the case
        self.conductor: Conductor | None = None
        self.self_launching: list[list[str]] = []  # commands that were seen to start their own ranks

    def run(self) -> Failure | None:
        """Fills in the record's stages."""
        job = self.job
        check_needs(job)
        check_programs(job)
        failure = None
        try:
            self._hooks("before", job["before"], job["stages"][0])
            self.record["inventory"] = take_inventory(job)
            self.record["origin"] = survey(job)
            case_files.create(job)
            if "conductor" in job:
                self._conduct()
            else:
                self._stages_in_order()
            check_programs(job)
        except Failure as error:
            failure = error
            self.seconds_left = max(self.seconds_left, _CLEAN_UP_SECONDS)
        if "origin" in self.record:
            if job["stages"][0].get("private"):
                case_files.keep_own_files(job, job["stages"][0])
            drop_outputs(self.record["origin"])
            note_touched(self.record["origin"])
        if not self.children.interrupted:
            try:
                self._hooks("after", job["after"], job["stages"][-1])
            except Failure as error:
                if failure:
                    failure.reason += f"; then {error.reason}"
                failure = failure or error
        if self.record["stages"]:
            self.record["stages"][-1]["logs"] += self.hook_logs
        return failure

    def _stages_in_order(self) -> None:
        for stage in self.job["stages"]:
            if self.record["stages"]:
                self.record["stages"][-1]["handed_over_ns"] = _next_file_time(self.job["folder"])
            self._stage(stage)

    def _conduct(self) -> None:
        from traingate.launch.conductor import Conductor

        conductor = self.conductor = Conductor(self.job, self.children, self._say)
        failures: list[Failure] = []
        try:
            while stage := self._next_start(conductor):
                failure = None
                stage = self._fitted_to_the_allocation(stage)
                try:
                    self._stage(stage)
                except Failure as error:
                    failure = error
                    if own_srun.ONE_NODE in stage["env"] and not CameUp(stage).has("rank0.jsonl"):
                        failure = Failure("lost", f"{error.reason}; perhaps it {_NEEDS_NODES}", error.log)
                entry = self.record["stages"][-1]
                log = (failure and failure.log) or next((log["path"] for log in entry["logs"]), None)
                log = log and os.path.join(self.job["folder"], log)
                conductor.tell({**entry, "log": log})
                if failure and failure.status == "lost":
                    raise failure
                if failure and not stage.get("may_fail"):
                    failures.append(failure)
        except Failure as failure:
            failures.insert(0 if failure.status == "lost" else len(failures), failure)
        finally:
            self.conductor = None
            conductor.close()
            self.children.end(self.daemons)
        if failures:
            raise failures[0]

    def _fitted_to_the_allocation(self, stage: Stage) -> Stage:
        """Most audits end with a start on one node. One that needs the others after all is tried again."""
        job, allocation = self.job, self.allocation
        if not (allocation and allocation.is_own and job["nodes"] > 1):
            return stage
        needed, held = self._nodes_for(stage), allocation.nodes()
        if needed > len(held):
            raise Failure("lost", f"the start {stage['name']} {_NEEDS_NODES}")
        can_try_again = self.record["attempt"] == 1 and job["retries"] and job["pack"] == 1
        if needed < len(held) and self.record["stages"] and can_try_again and not stage.get("holds_nodes"):
            with suppress(OSError):  # Not every cluster lets a job shrink.
                allocation.keep_only(held[:needed], os.path.join(job["folder"], "logs"))
        if self._launches(stage) and len(allocation.nodes()) < job["nodes"]:
            return {**stage, "env": {**stage["env"], own_srun.ONE_NODE: "1"}}
        return stage

    def _launches(self, stage: Stage) -> bool:
        is_known = self._template(stage)["command"] in self.self_launching
        return is_known or stage["launcher"].get("kind") in ("none", "itself")

    def _nodes_for(self, stage: Stage) -> int:
        nodes, first = self.job["nodes"], self.job["stages"][0]
        if stage["rotate"]:
            return nodes
        if not self._launches(stage):
            return min(nodes, stage["ranks"])
        # The first start has shown how this command calls srun.
        is_known = stage.get("private") and self._template(stage)["command"] == first["command"]
        is_alone = stage["ranks"] == 1 and not (probe_options(stage) or {}).get("any_ranks")
        return 1 if is_known and is_alone and not CameUp(first).has(own_srun.WIDE) else nodes

    def _next_start(self, conductor: Conductor) -> Stage | None:
        asked = time.monotonic()
        stage = conductor.next_start(max(self.seconds_left, _CLEAN_UP_SECONDS))
        self.seconds_left -= time.monotonic() - asked
        return stage

    def _say(self, text: str) -> None:
        self.record.setdefault("said", []).append(text)
        self.save()

    def _hooks(self, when: str, hooks: list[Hook], stage: Stage) -> None:
        """After-hooks tidy up, so each runs even if another has failed."""
        failures = []
        work = os.path.join(self.job["folder"], "work")
        for number, hook in enumerate(hooks, 1):
            from traingate.launch.hooks import layers

            try:
                found = layers(hook, f"{when}-{number}", self.job, {**stage, "cwd": work}, self.allocation)
                self.hook_logs += _logs(found)
                self._watch(Launch(found, self.job, {**stage, "cwd": work}, self.allocation), None)
            except Failure as failure:
                failure.reason = f"{when} hook {number}: {failure.reason}"
                failures.append(failure)
                if when == "before":
                    break
        if failures:
            raise failures[0]

    def _stage(self, stage: Stage) -> None:
        asked: Any = {key: value for key, value in stage.items() if key in _AS_ASKED}
        entry: StageRecord = {
            "name": stage["name"],
            "commands": [],
            "seconds": 0.0,
            "peak_memory_mb": None,
            "logs": [],
            "ranks": stage["ranks"],
        }
        entry.update(asked)
        self.record["stages"].append(entry)
        try:
            self._start_as_it_needs(stage, entry)
            entry.update({"status": "ok", "reason": ""})
        except Failure as failure:
            entry.update({"status": failure.status, "reason": failure.reason})
            if len(self.job["stages"]) > 1:
                failure.reason = f"stage {stage['name']}: {failure.reason}"
            raise

    def _start_as_it_needs(self, stage: Stage, entry: StageRecord) -> None:
        """A copy of the command for each rank; but only one, should it turn out to start its own."""
        command = self._template(stage)["command"]
        if command not in self.self_launching:
            try:
                self._start(stage, entry)
            except Failure as failure:
                if failure.status == "lost" or not CameUp(stage).launches():
                    raise
            if not (came_up := CameUp(stage)).launches():
                return
            self.self_launching.append(command)
            case_files.forget(self.job, stage, came_up.folder, [log["path"] for log in entry["logs"]])
        self._start({**stage, "launcher": {"kind": "itself"}}, entry)

    def _template(self, stage: Stage) -> Stage:
        return next((one for one in self.job["stages"] if one["name"] == stage.get("like")), stage)

    def _start(self, stage: Stage, entry: StageRecord) -> None:
        if not os.path.isdir(stage["cwd"]):
            raise Failure("crashed", f"cwd {stage['cwd']} is not a folder")
        layers = layers_of(self.job, stage, self.allocation)
        here = self.allocation.this_node() if self.allocation else os.uname().nodename
        if len(layers) == 1 and is_among(here, self.job.get("exclude_nodes", [])):
            raise Failure("lost", f"not run: it would start on {here}, which is excluded")
        if software.runtime(self.job) == "pyxis" and not layers[-1].get("contained"):
            raise Failure("crashed", f"Pyxis needs srun, not the launcher {stage['launcher']['kind']}")
        entry.update({"commands": command_lines(layers), "logs": _logs(layers)})
        came_up, failure = CameUp(stage), None
        if stage.get("private"):
            case_files.begin(self.job, stage)
        try:
            self._watch(Launch(layers, self.job, stage, self.allocation), entry, came_up.objection)
        except Failure as error:
            failure = (
                None if error.status == "crashed" and came_up.is_finished() else came_up.explained(error)
            )
        entry["ranks"] = came_up.ranks()
        refused = case_files.refusals(self.job, stage) if stage.get("private") else []
        if failure and refused:
            failure.reason += f", after it was stopped to keep your files safe: {refused[0]}. {_IN_PLACE}"
        if failure:
            raise failure
        if stage.get("private"):
            case_files.keep_caches(self.job, stage)

    def _watch(
        self,
        launch: Launch,
        entry: StageRecord | None,
        objection: Callable[[], Failure | None] = lambda: None,
    ) -> None:
        """`entry` is None for a hook."""
        children = self.children
        seconds, limit = self.seconds_left, self.job["timeout"]
        timeout = launch.stage["timeout"] if entry else None
        silence = launch.stage.get("silence", self.job["silence"]) if entry else None
        if timeout is not None and timeout < seconds:
            seconds = limit = timeout
        if children.interrupted:
            raise Failure("lost", "not started")
        self.save()
        watch = Watch(
            launch, children, lambda: (self.conductor.objection() if self.conductor else None) or objection()
        )
        try:
            launch.start(children)
            failure = watch.until_ended(seconds, f"{limit:g} s", silence)
            if not entry and all(member.ended() for member in launch.members):
                self.daemons = children.survivors()
            children.end(self.daemons | children.helpers())
            launch.read_mail(again=True)
            if fault := children.output.fault or launch.fault:
                failure = Failure("lost", fault)
            failure = failure or faults.judge(launch, self.allocation)
            for scheduler, job in launch.other_jobs:
                failure = failure or endings.of_other_job(scheduler, job, children)
        finally:
            launch.close()
        self.seconds_left -= watch.seconds
        if entry:
            self._note(launch, entry, watch.seconds)
        if failure:
            raise failure

    def _note(self, launch: Launch, entry: StageRecord, seconds: float) -> None:
        peaks = [member.ending["peak_mb"] for member in launch.ranks if member.ending]
        peaks = peaks if launch.shimmed else [self.children.peak_mb]
        entry["peak_memory_mb"] = max(filter(None, peaks), default=None)
        entry["seconds"] = round(seconds, 4)
        here = self.allocation.this_node() if self.allocation else os.uname().nodename
        entry["hosts"] = [member.node or here for member in launch.ranks]
        self.nodes.update(dict.fromkeys(member.node for member in launch.ranks if member.node))
        self.record["nodes"] = list(self.nodes) or self.record["nodes"]


def _next_file_time(folder: str) -> int:
    """Waits for the file system's clock to tick, so that every earlier file is older than the result."""
    os.utime(folder)
    before, deadline = os.stat(folder).st_mtime_ns, time.monotonic() + 3
    while (now := os.stat(folder).st_mtime_ns) == before and time.monotonic() < deadline:
        time.sleep(0.002)
        os.utime(folder)
    return max(now, before + 1)


def _logs(layers: list[Layer]) -> list[Log]:
    return [
        {"path": process["log"], "rank": process["rank"], "server": process["server"]}
        for layer in reversed(layers)
        for process in layer["processes"]
    ]
