"""IBM's jsrun, inside an LSF job: one resource set on each node."""

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher, Placement


class Jsrun(Launcher):
    name = "jsrun"
    keys = ("program", "options", "ranks_per_node")
    rank_variables = (("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK"), parts.OPEN_MPI_RANK)

    def command(self, placement: Placement) -> list[str]:
        ranks, per_node, cpus = placement.ranks, placement.ranks_per_node, placement.cpus_per_rank
        # jsrun takes only one of these two.
        tasks = ["--np", ranks] if ranks % per_node else ["--tasks_per_rs", per_node]
        words = ["jsrun", "--nrs", -(-ranks // per_node), "--rs_per_host", 1, *tasks]
        words += ["--cpu_per_rs", per_node * cpus, "--gpu_per_rs", placement.gpus_per_node]
        if not any(word.startswith(("-b", "--bind")) for word in parts.options(placement.stage)):
            words += ["--bind", f"packed:{cpus}"]
        if excluded := placement.job.get("exclude_nodes"):
            words += ["--exclude_hosts", ",".join(excluded)]
        return list(map(str, words))
