"""What a launcher starts in place of a rank: it gives the rank its variables and log, and reports its end.

Under Pyxis this runs on the image's Python, so it and its imports keep to Python 3.10.
"""

from __future__ import annotations

import os
import signal
import sys

from traingate import plugins, schedulers
from traingate.launch import system, unprobed, variables
from traingate.launch.children import GRACE, Children
from traingate.launch.mailbox import FROM_RUNNER, Mailbox
from traingate.launch.ports import LOOPBACK, Ports
from traingate.schedulers.base import is_among

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from traingate.launch.shapes import Layer
    from traingate.schedulers.base import Allocation

_LOCAL_SIZES = {"OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE", "PMI_RANK": "MPI_LOCALNRANKS"}


def main(path: str) -> int:
    children = Children()
    system.signal_at_parents_death(signal.SIGTERM)
    mailbox = Mailbox(path)
    layer, setting = mailbox.launch()
    count = len(layer["processes"])
    rank_name, local_name = next((pair for pair in layer["index"] if pair[0] in os.environ), ("", ""))
    if not rank_name and count > 1:
        return _refuse(f"the launcher set none of {', '.join(pair[0] for pair in layer['index'])}")
    index = int(os.environ.get(rank_name, 0))
    if index >= count:
        return _refuse(f"the launcher started rank {index}, but only {count} were planned")

    ports = Ports()
    allocation = schedulers.current_allocation(plugins.built_in("scheduler"))
    node = allocation.this_node() if allocation else os.uname().nodename
    greeting: dict[str, object] = {"node": node}
    if allocation and allocation.job != setting["job"]:
        greeting["job"] = allocation.scheduler.name, allocation.job
    if is_among(node, setting["excluded"]):
        mailbox.post(index, {**greeting, "fault": f"the launcher chose the excluded node {node}"})
        return 2
    if local_size := os.environ.get(_LOCAL_SIZES.get(rank_name, "")):  # MPI may have had hosts of its own.
        layer["spans"] = int(local_size) < count
    if layer.get("keeps_master"):
        setting["master"] = {name: os.environ[name] for name in ("MASTER_ADDR", "MASTER_PORT")}
    if layer.get("endpoints") or (index == 0 and not setting["master"]):
        address = _address(layer, index, allocation)
        greeting["master"] = {"MASTER_ADDR": address, "MASTER_PORT": str(ports.take())}
        greeting["endpoint"] = f"{address}:{ports.take()}"
    mailbox.post(index, greeting)
    needed = count if layer.get("endpoints") else 0 if setting["master"] else 1
    peers = [_greeting(mailbox, peer, children) for peer in range(needed)]
    if children.interrupted:
        return 128 + children.interrupted
    setting["master"] = setting["master"] or peers[0]["master"]

    process = layer["processes"][index]
    local_rank = os.environ.get(local_name, str(index))
    command, env = variables.resolve(layer, index, setting, local_rank, [peer["endpoint"] for peer in peers])
    children.start_measuring()
    ending = children.start(command, env, setting["cwd"], os.path.join(setting["folder"], process["log"]))
    heir = children.output.leave_heir()
    dismissed, watch = False, unprobed.Unprobed(unprobed.options_in(env))
    while not (ending["time"] or children.interrupted or dismissed or children.output.fault):
        children.wait(0.2 if process["server"] else 3600 if watch.is_done else unprobed.SECONDS)
        watch.look()
        dismissed = process["server"] and not ending["time"] and bool(mailbox.read(FROM_RUNNER))
    children.end(
        frozenset([heir]), GRACE / 2
    )  # Less than the runner's, which would else kill the shim first.
    ending["peak_mb"] = children.peak_mb
    mailbox.post(index, {"ending": ending, "fault": children.output.fault})
    if children.output.fault:
        return _refuse(children.output.fault)
    return 0 if dismissed else ending["code"] if ending["code"] >= 0 else 128 - ending["code"]


def _refuse(reason: str) -> int:
    print(f"traingate: {reason}", file=sys.stderr)
    return 2


def _address(layer: Layer, index: int, allocation: Allocation | None) -> str:
    if not layer.get("spans"):
        return LOOPBACK
    if index == 0 and "address" in layer:
        return layer["address"]
    return allocation.address(allocation.this_node()) if allocation else os.uname().nodename


def _greeting(mailbox: Mailbox, peer: int, children: Children) -> dict[str, Any]:
    pause = 0.005
    while not children.interrupted:
        if messages := mailbox.read(peer):
            return messages[0]
        children.wait(pause)
        pause = min(pause * 1.5, 1)
    return {}
