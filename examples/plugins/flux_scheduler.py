"""`traingate run --executor traingate --traingate-scheduler flux --jobs 100` submits to Flux."""

from traingate import Scheduler

STATES = {"RUN": "running", "CLEANUP": "ending", "COMPLETED": "done", "FAILED": "failed"}
STATES |= {"CANCELED": "killed", "TIMEOUT": "timeout"}


class Flux(Scheduler):
    name = "flux"
    job_variable = "FLUX_ENCLOSING_ID"

    def submit(self, request):
        flags = [f"--job-name={request.name}", f"--nodes={request.nodes}", f"--nslots={request.ranks}"]
        flags += [f"--cores-per-slot={request.cpus_per_rank}", f"--time-limit={request.minutes or 0}m"]
        return self.run("flux", "batch", *flags, *request.options, script=request.script).strip()

    def poll(self, tag, jobs):
        lines = self.run("flux", "jobs", "-a", "--no-header", "--format={id} {status} {name}").splitlines()
        ours = (line.split() for line in lines if line.endswith(tag))
        return {job: (STATES.get(status, "queued"), "") for job, status, _ in ours}

    def cancel(self, jobs):
        self.run("flux", "cancel", *jobs)
