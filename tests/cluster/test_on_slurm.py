"""Builds on a real Slurm, healthy and with faults."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from batch_systems import Slurm
from traingate.records.assets import workflow_root

pytestmark = pytest.mark.slurm

PROFILE = ("--profile", "slurm")


def assert_nothing_is_left(cluster):
    cluster.wait_for(lambda: not cluster.jobs() and not cluster.processes())


def job_of(cluster, case):
    """The Slurm job in which the case started last."""
    return psutil.Process(cluster.starts(case)[-1]).environ()["SLURM_JOB_ID"]


def without_wrappers(cluster):
    """Slurm's own commands, which need SLURM_CONF, and no sacct among them."""
    bin_folder = cluster.folder / "bin"
    bin_folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith(("sacct", "sshare")):
            (bin_folder / program.name).symlink_to(program)
    cluster.env["PATH"] = f"{Path(sys.executable).parent}:{bin_folder}"


@pytest.mark.ranks(4)
def test_a_shipped_suite_through_the_profile_without_sacct(cluster):
    cluster.init()
    (cluster.folder / "shipped/smoke.yaml").rename(cluster.folder / "config/suites/smoke.yaml")
    without_wrappers(cluster)
    cluster.end(cluster.start_command(["snakemake", *PROFILE]), 0)
    assert cluster.summary()["verdict"] == "pass"
    assert len(cluster.jobs("--states=COMPLETED")) == len(cluster.records()) > 0
    assert_nothing_is_left(cluster)


def test_the_cron_script_in_an_empty_environment(cluster):
    cluster.suite("a", ranks=2, nodes=2)
    edited = [f"TRAINGATE_VENV={sys.prefix}", f"TRAINGATE_SLURM_BIN={cluster.env['MINI_SLURM']}/bin"]
    script = workflow_root() / "examples/ci/weekly.sh"
    cluster.end(
        cluster.start_command(["env", "-i", f"HOME={cluster.folder}", *edited, script, cluster.folder]), 0
    )
    assert sorted(cluster.cases()["a"]["nodes"]) == ["n1", "n2"]


@pytest.mark.ranks(4)
def test_faults_of_the_trainer_and_of_the_cluster_in_one_build(cluster):
    cluster.suite("slow_limit", "slow_cancelled", "slow_killed", name="running")
    cluster.suite("slow_silent", name="silent", silence="2s")
    cluster.suite("queued", name="queued", submit_options=["--hold"])
    cluster.suite("refused", name="refused", partition="nowhere")
    cluster.suite("too_wide", name="wide", ranks=3, nodes=3, retries=0)
    process = cluster.start_plain(*PROFILE, "--config", "max_ranks=12")  # The cluster has six CPUs.

    cluster.wait_until_training("slow_limit", "slow_cancelled", "slow_killed")
    cluster.slurm("scontrol", "update", f"JobId={job_of(cluster, 'slow_limit')}", "EndTime=now+2")
    os.kill(cluster.starts("slow_killed")[0], signal.SIGKILL)
    cluster.slurm("scancel", job_of(cluster, "slow_cancelled"))

    def held():
        return [job.split()[0] for job in cluster.jobs("--states=PENDING", fields="%i %r") if "Held" in job]

    cluster.slurm("scancel", *cluster.wait_for(held))
    cluster.slurm("scontrol", "release", *cluster.wait_for(held))
    cluster.wait_until_training("slow_cancelled", times=2)
    cluster.slurm("scancel", job_of(cluster, "slow_cancelled"))

    cluster.end(process, 1)
    cases = cluster.cases()
    for name, status, words, retries in [
        ("slow_killed", "crashed", "rank 0 was killed", 0),
        ("slow_silent", "timeout", "silent for 2 s", 0),
        ("slow_limit", "timeout", "time limit", 0),
        ("slow_cancelled", "lost", "cancelled", 1),
        ("queued", "ok", "", 1),
        ("refused", "lost", "nvalid partition", 1),
        ("too_wide", "lost", "Slurm", 0),
    ]:
        case = cases[name]
        assert (case["status"], len(case["earlier"])) == (status, retries), case
        assert words in case["reason"], case
    assert "it never began" in cases["queued"]["earlier"][0]
    assert cluster.summary()["complete"]
    cluster.assert_red("nvalid partition")
    assert_nothing_is_left(cluster)


@pytest.mark.own_slurm
def test_a_case_whose_node_fails_is_tried_on_the_other(cluster, slurm):
    cluster.suite("slow")
    process = cluster.start(*PROFILE)
    cluster.wait_until_training("slow")
    (node,) = cluster.jobs(fields="%N")
    with Slurm(slurm).without_node_of(job_of(cluster, "slow")):
        cluster.wait_until_training("slow", times=2)
        cluster.let_slow_cases_end()
        cluster.end(process, 0)
    assert_nothing_is_left(cluster)
    case = cluster.cases()["slow"]
    assert node not in case["nodes"]
    assert len(case["earlier"]) == 1 and "node" in case["earlier"][0]


def test_a_bad_node_is_named_and_the_offered_command_reruns_its_cases_elsewhere(cluster):
    """Each case takes a whole node, and waits for its partner on the other."""
    script = 'echo >>"$0/$SLURMD_NODENAME"; until [ $(wc -l <"$0/n1") -ge $(wc -l <"$0/n2") ] && '
    script += '[ $(wc -l <"$0/n2") -ge $(wc -l <"$0/n1") ]; do [ -e "$0/go" ] && break; sleep 0.05; done; '
    for node in ("n1", "n2"):
        (cluster.folder / node).touch()
    command = ["sh", "-c", script + "[ $SLURMD_NODENAME = n1 ]", str(cluster.folder)]
    suite = {"repeats": 8, "run": {"command": command, "cpus_per_rank": 3}}
    (cluster.folder / "config/suites/s.yaml").write_text(json.dumps(suite))
    output = cluster.run(*PROFILE, status=1)
    assert "4 of 8 cases crashed on n2" in output
    (offered,) = (line.split() for line in output.splitlines() if "--exclude-nodes n2" in line)
    fingerprints = [record["fingerprint"] for record in cluster.records()]
    cluster.let_slow_cases_end()
    cluster.end(cluster.start_command(offered[offered.index("traingate") :]), 0)
    assert [record["nodes"] for record in cluster.records()] == [["n1"]] * 8
    assert [record["fingerprint"] for record in cluster.records()] == fingerprints
    assert sorted(record["attempt"] for record in cluster.records()) == [1] * 4 + [2] * 4


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stop_cancels_only_the_builds_own_jobs_and_a_resume_repeats_nothing(cluster, name):
    stranger = cluster.slurm("sbatch", "--parsable", "--hold", "--chdir=/", "--wrap=true").strip()
    cluster.suite("fast", "slow")
    cluster.suite("queued", name="queued", submit_options=["--hold"])
    process = cluster.start(*PROFILE)
    cluster.wait_until_training("slow")
    cluster.wait_until_ended(process, "fast")
    cluster.wait_for(lambda: cluster.jobs("--states=PENDING"))
    process.send_signal(getattr(signal, name))
    cluster.end(process, -9 if name == "SIGKILL" else 1)
    if name == "SIGTERM":
        assert cluster.jobs() == []
    assert_nothing_is_left(cluster)
    cluster.assert_red("killed" if name == "SIGKILL" else "stopped by SIGTERM")
    assert cluster.statuses() == {"fast": "ok", "slow": "lost", "queued": "lost"}
    assert cluster.slurm("squeue", "-h", "-j", stranger, "-o", "%T").strip() == "PENDING"
    cluster.slurm("scancel", stranger)

    if name == "SIGTERM":
        return
    cluster.suite("queued", name="queued")
    cluster.let_slow_cases_end()
    cluster.run("--build", "latest", *PROFILE)
    assert [len(cluster.starts(case)) for case in ("fast", "slow", "queued")] == [1, 2, 1]


def test_inside_an_allocation_nothing_is_submitted(cluster):
    without_wrappers(cluster)
    cluster.suite("a", "b", ranks=2, nodes=2)
    (cluster.folder / "slurm").unlink()  # `traingate run` then takes the shipped profile.
    command = ["salloc", "--nodes=2", "--ntasks=4", "traingate", "run", *PROFILE]
    cluster.end(cluster.start_command(command), 0)
    assert len(cluster.jobs("--states=all")) == 1
    assert [sorted(case["nodes"]) for case in cluster.cases().values()] == [["n1", "n2"]] * 2


def test_a_build_with_no_hooks(cluster):
    without_wrappers(cluster)
    cluster.suite("one", "two", ranks="{{ 2 if case == 'two' else 1 }}", nodes="{{ ranks }}")
    cluster.end(cluster.start_plain(*PROFILE, "--no-hooks"), 0)
    assert sorted(cluster.jobs("--states=all", fields="%D")) == ["1", "2"]
    assert [len(cluster.starts(case)) for case in ("one", "two")] == [1, 2]


def test_doctor_says_what_slurm_refuses(cluster):
    cluster.suite("a", gpus_per_node=4)
    output = cluster.end(cluster.start(program=("-m", "traingate", "doctor")), 1)
    assert "Slurm refuses a job of s" in output
    assert "generic resource" in output  # This cluster has no GPU.
    assert not cluster.results.exists()


def test_a_silent_squeue_and_jobs_that_slurm_forgets_or_preempts(cluster):
    """A filter around the real squeue stands in for these, which a small cluster does not do on demand."""
    real = shutil.which("squeue", path=cluster.env["PATH"])
    squeue = cluster.folder / "bin/squeue"
    squeue.parent.mkdir()
    squeue.write_text(
        f'#!/bin/sh\necho >>"{cluster.folder}/asked"\n'
        f'[ $(wc -l <"{cluster.folder}/asked") -gt 4 ] || exit 1\n'
        f'{real} "$@" | sed "/|COMPLETED|/d; s/|CANCELLED|/|PREEMPTED|/"\n'
    )
    squeue.chmod(0o755)
    cluster.env["PATH"] = f"{squeue.parent}:{cluster.env['PATH']}"
    cluster.suite("slow")
    cluster.suite("queued", name="queued", submit_options=["--hold"], retries=0)
    eager = "import sys, traingate.commands as c, traingate.workflow.progress as p; p.HEARTBEAT_SECONDS = 1; "
    results = "odd $HOME 'name' 5%j"
    process = cluster.start(
        *PROFILE, "--results", results, program=("-c", eager + "sys.exit(c.main())", "run")
    )
    cluster.wait_for(lambda: "1 queued (JobHeld" in process.log.read_text())
    cluster.let_slow_cases_end()
    cluster.slurm("scancel", *cluster.jobs("--states=PENDING"))
    assert "Slurm does not answer" in cluster.end(process, 1)
    cluster.results = cluster.folder / results
    assert cluster.statuses() == {"slow": "ok", "queued": "lost"}
    assert cluster.summary()["complete"]
