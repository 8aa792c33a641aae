"""`launcher: flux` starts the ranks with `flux run`."""

from traingate import Launcher


class FluxRun(Launcher):
    name = "flux"
    rank_variables = (("FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"),)

    def command(self, placement):
        cores = f"--cores-per-task={placement.cpus_per_rank}"
        return ["flux", "run", f"--nodes={placement.nodes}", f"--ntasks={placement.ranks}", cores]
