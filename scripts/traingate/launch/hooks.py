"""Hooks as launches: once, or once on each node."""

from __future__ import annotations

from traingate.launch import layers as parts
from traingate.launch.launcher import Placement, layers_of, place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Hook, Job, Stage
    from traingate.schedulers.base import Allocation


def layers(hook: Hook, name: str, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
    """A hook has the neighbouring stage's `env`, and the modules and conda, but runs on the host itself."""
    job = {**job, "container": None, "wrapper": [], "cpus_per_rank": 1, "gpus_per_node": 0, "memory_mb": None}
    launcher = stage["launcher"]
    hosts = list(dict.fromkeys(host.partition(":")[0] for host in Placement(job, stage, None).hosts))
    stage = {**stage, "name": name, "command": hook["command"], "roles": {}, "ranks": 1, "launcher": {}}
    stage["private"] = False
    if hook["per_node"] and hosts:
        kept = launcher if launcher["kind"] == "mpirun" else {}
        stage["launcher"] = {
            **kept,
            "kind": "mpirun",
            "hosts": hosts,
            "first_hosts": None,
            "ranks_per_node": 1,
        }
        stage["ranks"] = len(hosts)
        found = layers_of(job, stage, allocation)
    elif hook["per_node"] and allocation and launcher.get("kind") != "jsrun":
        job["nodes"] = stage["ranks"] = len(allocation.nodes(job.get("exclude_nodes", [])))
        found = place({**parts.ranks(job, stage), "overlaps": True}, job, stage, allocation)
    elif hook["per_node"] and launcher.get("kind") in ("srun", "jsrun"):
        stage["launcher"] = {**launcher, "ranks_per_node": 1}
        stage["ranks"] = job["nodes"]
        found = layers_of(job, stage, None)
    else:
        found = [parts.ranks(job, stage)]
    processes = found[-1]["processes"]
    for node, process in enumerate(processes):
        several = len(processes) > 1
        process["rank"] = None
        process["name"] = hook["command"][0] + (f" on node {node}" if several else "")
        process["log"] = f"logs/{name}.node{node}.log" if several else f"logs/{name}.log"
    return found
