"""Slurm ends 50 jobs whose trainers answer SIGTERM with status 0. None may be recorded as `ok`.

usage: python benchmarks/ended_by_slurm.py [JOBS]

It starts tests/mini-slurm. The jobs are cancelled, lose a node, or reach their time limit; they have one rank
or a step of two. For the cancelled ones the node's daemon is held while the trainer is signalled, so that
the race falls the worst way. No more than 6 ranks are alive at once.
"""

import os
import shlex
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from batch_systems import Slurm
from launch_support import alive, job_command, make_job, pids_in, record_of, sh, wait_for
from slurm_fixture import private_cluster

TRAINER = sh("trap 'echo saved; exit 0' TERM; echo $$ >> pids; sleep 300 & wait")
WAYS = ["cancel", "node failure", "cancel", "cancel", "time limit"]
RANKS = [1, 2, 1, 1, 1]  # of the jobs of one round, which fill the cluster


def one_round(slurm, folder, way):
    cases = [make_job(folder / str(n), TRAINER, ranks=ranks, retries=0) for n, ranks in enumerate(RANKS)]
    jobs = []
    for number, case in enumerate(cases):
        script = shlex.join(job_command(folder / f"{number}.json", case))
        flags = [f"--ntasks={case['ranks']}", f"--nodelist=n{1 + (number > 1)}", "--time=10", "--no-requeue"]
        wrap = f"--wrap=TRAINGATE_OWN_JOB=$SLURM_JOB_ID exec {script}"
        jobs.append(slurm.run("sbatch", "--parsable", "--output=/dev/null", *flags, wrap).strip())
    pids = [pid for case in cases for pid in pids_in(case, case["ranks"])]

    def all_ended():
        return all(record_of(case)["status"] != "running" for case in cases)

    if way == "cancel":
        daemons = [int(path.read_text()) for path in Path(slurm.env["MINI_SLURM"]).glob("slurmd-*.pid")]
        send(daemons, signal.SIGSTOP)
        try:
            slurm.run("scancel", *jobs)
            send(pids, signal.SIGTERM)
            wait_for(lambda: not alive(pids))
        finally:
            send(daemons, signal.SIGCONT)
    elif way == "time limit":
        slurm.run("scontrol", "update", f"JobId={','.join(jobs)}", "EndTime=now+2")
    else:
        with slurm.without_node_of(jobs[0]), slurm.without_node_of(jobs[-1]):
            wait_for(all_ended)
    if way != "node failure":
        wait_for(lambda: not slurm.run("squeue", "--noheader"))
    return [(way, record_of(case)["status"]) for case in cases]


def send(pids, number):
    for pid in pids:
        os.kill(pid, number)


if __name__ == "__main__":
    outcomes = Counter()
    for index in range(int(sys.argv[1] if sys.argv[1:] else 50) // len(RANKS)):
        with tempfile.TemporaryDirectory() as work, private_cluster() as variables:
            outcomes.update(one_round(Slurm(variables), Path(work), WAYS[index % len(WAYS)]))
    for (way, status), count in sorted(outcomes.items()):
        print(f"{way}: {count} {status}")
    wrong = sum(count for (_, status), count in outcomes.items() if status == "ok")
    print(f"{wrong} of {outcomes.total()} are ok")
    sys.exit(wrong > 0)
