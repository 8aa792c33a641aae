"""One launch under way: its processes, and what is known of how they ended."""

from __future__ import annotations

import os

from traingate.launch import RUNNER, variables
from traingate.launch.mailbox import FROM_RUNNER, Mailbox
from traingate.launch.ports import LOOPBACK, Ports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.children import Children
    from traingate.launch.shapes import Ending, Layer, Process, Setting
    from traingate.records.job import Job, Stage
    from traingate.schedulers.base import Allocation


class Member:
    """A process of any layer."""

    def __init__(self, process: Process, depth: int, index: int) -> None:
        self.process = process
        self.depth = depth
        self.index = index
        self.starts = 0
        self.node: str | None = None
        self.ending: Ending | None = None

    def ended(self) -> Ending | None:
        return self.ending if self.ending and self.ending["time"] else None


class Launch:
    def __init__(self, layers: list[Layer], job: Job, stage: Stage, allocation: Allocation | None) -> None:
        self.layers, self.stage = layers, stage
        self.members = [
            Member(process, depth, index)
            for depth, layer in enumerate(layers)
            for index, process in enumerate(layer["processes"])
        ]
        self.ranks = self.members[-len(layers[-1]["processes"]) :]
        self.shimmed = len(layers) > 1
        self.fault = ""  # why a shim could not do its part
        self.master: dict[str, str] = {}
        self._mailboxes: dict[int, Mailbox] = {}
        self._ports = Ports()
        self._dismissed = False
        self.other_jobs: set[tuple[str, str]] = set()  # that the launcher got for itself: scheduler and id
        passed = [*variables.GPU_VARIABLES] if self.shimmed or allocation else []
        if self.shimmed:
            passed += [*variables.MPI_VARIABLES, *layers[0].get("passes", [])]
            passed += allocation.own_variables if allocation else []
        nodes = job["nodes"] if layers[-1].get("spans") else 1
        self._setting: Setting = {
            "folder": job["folder"],
            "cwd": stage["cwd"],
            "threads": job["cpus_per_rank"],
            "hidden": variables.hidden_names(job, passed),
            "job": allocation.job if allocation else "",
            "excluded": job.get("exclude_nodes", []),
            "master": {},
            "gpus": (-(-stage["ranks"] // nodes), stage["rotate"]) if "rotate" in stage else None,
        }

    @property
    def folder(self) -> str:
        return self._setting["folder"]

    def path(self, member: Member) -> str:
        return os.path.join(self._setting["folder"], member.process["log"])

    def start(self, children: Children) -> None:
        address = self.layers[-1].get("address", LOOPBACK)
        self.master = {"MASTER_ADDR": address, "MASTER_PORT": str(self._ports.take())}
        first = self._with_shims()
        count = len(first["processes"])
        endpoints = [
            f"{LOOPBACK}:{self._ports.take()}" for _ in range(count if first.get("endpoints") else 0)
        ]
        setting: Setting = {**self._setting, "master": self.master}
        for member in self.members[count:]:
            open(self.path(member), "a").close()
        children.start_measuring()
        for member in self.members[:count]:
            command, env = variables.resolve(first, member.index, setting, str(member.index), endpoints)
            member.ending = children.start(command, env, setting["cwd"], self.path(member))
            member.starts = 1

    def _with_shims(self) -> Layer:
        """Leaves each inner layer in a mailbox, and returns the first, whose commands now lead to them."""
        setting = self._setting
        # The first rank chooses the port on its own node, unless the launcher has to be told it.
        if any("${TRAINGATE_MASTER_" in word for word in self.layers[0]["processes"][0]["command"]):
            setting = {**setting, "master": self.master}
        inner = self.layers[-1]
        for depth in range(len(self.layers) - 1, 0, -1):
            mailbox = self._mailboxes[depth] = Mailbox(f"{setting['folder']}/.launch-{os.urandom(4).hex()}")
            mailbox.create(inner, setting)
            python = "python3" if inner.get("contained") else RUNNER[0]
            shim = [python, *RUNNER[1:], "--shim", mailbox.folder]
            outer = self.layers[depth - 1]
            inner = {
                **outer,
                "processes": [{**p, "command": p["command"] + shim} for p in outer["processes"]],
            }
        return inner

    def read_mail(self, again: bool = False) -> None:
        for member in self.members:
            if member.depth and (again or not member.ending):
                messages = self._mailboxes[member.depth].read(member.index)
                nodes = [message["node"] for message in messages if "node" in message]
                member.starts, member.node = len(nodes), next(iter(nodes), None)
                member.ending = next((message["ending"] for message in messages if "ending" in message), None)
                self.other_jobs.update(tuple(message["job"]) for message in messages if "job" in message)
                self.fault = self.fault or "".join(message.get("fault", "") for message in messages)

    def queued(self) -> bool:
        """Whether the launcher still waits for its CPUs."""
        if not self.layers[0].get("queues"):
            return False
        return not any(member.starts for member in self.members if member.depth)

    def finished(self) -> bool:
        """Whether only servers are left. Those behind a launcher are told to end, and waited for."""
        if self.shimmed and not self._dismissed and _only_servers_left(self.ranks):
            self._dismissed = True
            self._mailboxes[len(self.layers) - 1].post(FROM_RUNNER, {"stop": True})
        return _only_servers_left(self.members[: len(self.layers[0]["processes"])])

    def output_size(self) -> int:
        size = 0
        for member in self.members:
            with open(self.path(member), "ab") as log:  # Opening makes NFS look again.
                size += log.tell()
        return size

    def close(self) -> None:
        self._ports.release()
        for mailbox in self._mailboxes.values():
            mailbox.remove()


def _only_servers_left(members: list[Member]) -> bool:
    return all(member.process["server"] or member.ended() for member in members)
