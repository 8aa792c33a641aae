"""The runner inside real Slurm allocations."""

import json
import os
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from launch_support import (
    JOINING,
    alive,
    conducted,
    explained,
    hook,
    job_command,
    make_job,
    output_of,
    pids_in,
    record_of,
    role,
    run,
    sh,
    snapshot,
    wait_for,
)

pytestmark = pytest.mark.slurm
HANG = sh("setsid sleep 300 & echo $! $$ >> pids; wait")


@pytest.fixture
def ask(slurm):
    def ask(*command):
        return subprocess.check_output(command, env={**os.environ, **slurm}, text=True, timeout=120).strip()

    return ask


@pytest.fixture
def allocation(slurm, ask):
    """Both nodes, and of their variables only the job's id."""
    granted = ask(*sh("salloc --no-shell --nodes=2 --ntasks=6 2>&1"))
    job_id = granted.partition("Granted job allocation ")[2].split()[0]
    yield {**slurm, "SLURM_JOB_ID": job_id}
    ask("scancel", "--quiet", job_id)


@pytest.fixture
def submit(ask, tmp_path):
    submitted = []

    def submit(job, *options, own=False):
        script = f"exec {shlex.join(job_command(tmp_path / 'job.json', job))}"
        script = "export TRAINGATE_OWN_JOB=$SLURM_JOB_ID; " * own + script
        submitted.append(
            ask("sbatch", "--parsable", "-o", tmp_path / "slurm.log", *options, "--wrap", script)
        )
        return submitted[-1]

    yield submit
    ask("scancel", "--quiet", *submitted)


@contextmanager
def daemon_held(slurm):
    """Node n1 hears nothing meanwhile, so that a race with its signals always falls the worst way."""
    daemon = int(Path(slurm["MINI_SLURM"], "slurmd-n1.pid").read_text())
    os.kill(daemon, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon, signal.SIGCONT)


def final_record(job):
    wait_for(lambda: Path(job["folder"], "record.json").exists() and record_of(job)["status"] != "running")
    return record_of(job)


@pytest.mark.ranks(4)
def test_the_reference_trainer_spans_two_nodes(case, allocation, trainer):
    wrapper = [*sh('echo $SLURMD_NODENAME $RANK $LOCAL_RANK $MASTER_ADDR; exec "$@"'), "sh"]
    job = make_job(case, trainer, ranks=4, nodes=2, wrapper=wrapper)
    record = run(job, env=allocation)
    assert record["status"] == "ok", explained(job)
    assert (record["nodes"], record["job"]) == (["n1", "n2"], f"Slurm job {allocation['SLURM_JOB_ID']}")
    assert record["stages"][0]["peak_memory_mb"] > 20
    for rank, output in enumerate(output_of(job)):
        assert output.startswith(f"n{rank // 2 + 1} {rank} {rank % 2} 127.0.0.1\n")
        assert f"rank={rank} " in output


def test_srun_outside_an_allocation_gets_its_own(case, slurm):
    job = make_job(case, sh("echo $SLURMD_NODENAME"), ranks=2, nodes=2, launcher="srun", partition="pbatch")
    run(job, env=slurm)
    assert output_of(job) == ["n1", "n2"]


def test_a_job_that_srun_got_for_itself_is_not_ok_once_slurm_ends_it(case, slurm, ask):
    script = sh("trap 'exit 0' TERM; echo $SLURM_JOB_ID > job; echo $$ >> pids; sleep 300 & wait")
    quiet = {"kind": "prefix", "program": [*sh('srun -w n1 "$@" 2>&-; true'), "sh"]}
    job = make_job(case, script, launcher=quiet, retries=0)
    runner = subprocess.Popen(job_command(case.parent / "job.json", job), env={**os.environ, **slurm})
    (pid,) = pids_in(job, 1)
    with daemon_held(slurm):
        ask("scancel", (case / "work/job").read_text().strip())
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not alive([pid]))
    runner.wait(100)
    assert record_of(job)["status"] == "lost", explained(job)


def test_a_step_takes_the_schedulers_gpus_but_not_the_allocations_count(case, allocation):
    script = sh("echo ${SLURM_GPUS-none} $SLURM_NTASKS_PER_NODE $ROCR_VISIBLE_DEVICES")
    job = make_job(case, script, ranks=2, inherit=["PATH"])
    run(job, env={**allocation, "SLURM_GPUS": "8", "ROCR_VISIBLE_DEVICES": "1"})
    assert output_of(job) == ["none 2 1"] * 2


def test_a_step_keeps_off_an_excluded_node(case, allocation):
    assert run(make_job(case, ["true"], exclude_nodes=["n1"]), env=allocation)["nodes"] == ["n2"]


@pytest.mark.ranks(4)
def test_a_crash_in_a_step_names_its_rank(case, allocation):
    script = "setsid sleep 300 & echo $! $$ >> pids; [ $RANK = 2 ] && kill -KILL $$; wait"
    job = make_job(case, sh(script), ranks=3, nodes=2)
    record = run(job, env=allocation)
    assert record["status"] == "crashed", explained(job)
    assert record["reason"] == "rank 2 was killed by signal 9 (SIGKILL)"
    wait_for(lambda: not alive(pids_in(job, 2)))


def test_a_timeout_ends_the_step(case, allocation, ask):
    job = make_job(case, HANG, ranks=2, nodes=2, timeout=1)
    assert run(job, env=allocation)["status"] == "timeout"
    wait_for(lambda: not ask("squeue", "--steps", "--noheader", "--jobs", allocation["SLURM_JOB_ID"]))
    assert not alive(pids_in(job, 2))


def test_parallel_cases_take_turns_and_waiting_costs_them_no_time(tmp_path, allocation):
    """Two of these fit in the allocation, on different nodes; the third waits longer than its timeout."""
    holding = sh("echo $SLURMD_NODENAME; echo $$ > pids; until [ -e ../../go ]; do sleep 0.05; done")
    jobs = [make_job(tmp_path / name, holding, cpus_per_rank=3) for name in "ab"]
    third = make_job(tmp_path / "c", sh("test -e ../../go"), timeout=1.5)

    def start(job):
        command = job_command(Path(f"{job['folder']}.json"), job)
        return subprocess.Popen(command, env={**os.environ, **allocation})

    runners = [start(job) for job in jobs]
    for job in jobs:
        pids_in(job, 1)
    runners.append(start(third))
    with pytest.raises(subprocess.TimeoutExpired):
        runners[2].wait(2)
    (tmp_path / "go").touch()
    assert [runner.wait(120) for runner in runners] == [0, 0, 0]
    assert [record_of(job)["status"] for job in (*jobs, third)] == ["ok"] * 3
    assert sorted(output_of(job)[0] for job in jobs) == ["n1", "n2"]


def test_roles_span_nodes_and_servers_are_stopped(case, allocation):
    roles = {
        "ps": role(sh("printenv TF_CONFIG; echo $$ >> pids; exec sleep 300"), 2, server=True),
        "worker": role(
            sh("printenv TF_CONFIG; until [ $(cat pids 2>&- | wc -l) = 2 ]; do sleep 0.05; done"), 2
        ),
    }
    job = make_job(case, roles=roles, nodes=2, launcher="tf_config")
    record = run(job, env=allocation)
    assert (record["status"], record["nodes"]) == ("ok", ["n1", "n2"]), explained(job)
    configs = [json.loads(Path(case, log["path"]).read_text()) for log in record["stages"][0]["logs"][:4]]
    assert all(config["cluster"] == configs[0]["cluster"] for config in configs)
    assert len({configs[0]["cluster"][c["task"]["type"]][c["task"]["index"]] for c in configs}) == 4
    assert not alive(pids_in(job, 2))


def test_hooks_run_once_or_on_each_node_and_none_runs_outside_a_step(case, allocation):
    hooks = [hook(sh("echo once >> ../said")), hook(sh("echo $SLURMD_NODENAME >> ../said"), per_node=True)]
    script = sh("echo ${SLURM_STEP_ID-none} $SLURM_JOB_NODELIST")
    job = make_job(case, script, ranks=2, nodes=2, launcher="none", before=hooks)
    assert run(job, env=allocation)["status"] == "ok", explained(job)
    assert sorted((case / "said").read_text().split()) == ["n1", "n2", "once"]
    assert output_of(job) == ["none n1,n2"]


def test_a_step_that_cannot_fit_is_a_crash_and_not_a_wait(case, allocation):
    record = run(make_job(case, ["true"], cpus_per_rank=7), env=allocation)
    assert (record["status"], record["failed_log"]) == ("crashed", "logs/main.launcher.log")


def test_a_cancelled_step_is_lost(case, allocation, ask):
    job = make_job(case, HANG, ranks=2, nodes=2)
    runner = subprocess.Popen(job_command(case.parent / "job.json", job), env={**os.environ, **allocation})
    pids = pids_in(job, 4)
    ask("scancel", f"{allocation['SLURM_JOB_ID']}.0")
    assert runner.wait(60) == 75, explained(job)
    assert record_of(job)["status"] == "lost"
    wait_for(lambda: not alive(pids))


def test_an_allocation_that_is_gone_is_lost(case, slurm):
    job = make_job(case, ["true"])
    assert run(job, env={**slurm, "SLURM_JOB_ID": "987654"}, status=75)["status"] == "lost"


def test_ranks_do_not_outlive_a_killed_runner(case, allocation):
    job = make_job(case, HANG, ranks=2, nodes=2)
    runner = subprocess.Popen(job_command(case.parent / "job.json", job), env={**os.environ, **allocation})
    pids = pids_in(job, 4)
    runner.send_signal(signal.SIGKILL)
    runner.wait()
    wait_for(lambda: not alive(pids))
    assert final_record(job)["status"] == "lost"


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_trainer_that_exits_with_0_before_the_runner_hears_of_the_end(case, submit, ask, slurm, ranks):
    job = make_job(case, sh("trap 'exit 0' TERM; echo $$ >> pids; sleep 300 & wait"), ranks=ranks)
    job_id = submit(job, f"--ntasks={ranks}", "--nodelist=n1")
    pids = pids_in(job, ranks)
    with daemon_held(slurm):
        ask("scancel", job_id)
        for pid in pids:
            os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not alive(pids))
    assert final_record(job)["reason"] == f"Slurm job {job_id} was cancelled or preempted"


def test_pyxis_by_a_stand_in_that_drops_its_options(case, allocation):
    drop = (
        'for word; do shift; case $word in --container-*) ;; *) set -- "$@" "$word" ;; esac; done; srun "$@"'
    )
    launcher = {"kind": "srun", "program": [*sh(drop), "sh"]}
    container = {"runtime": "pyxis", "image": "torch.sqsh"}
    job = make_job(case, sh("echo $RANK"), ranks=2, launcher=launcher, container=container)
    assert run(job, env=allocation)["status"] == "ok", explained(job)
    assert output_of(job) == ["0", "1"]


def test_a_conductor_moves_ranks_to_other_nodes(case, allocation):
    script = """
        start("main"), start("swapped", rotate=1)
        start("alone", like="reference"), start("moved", like="reference", rotate=1)
    """
    job = conducted(case, sh("echo $SLURMD_NODENAME $SLURM_PROCID"), script, nodes=2)
    record = run(job, env=allocation)
    assert record["status"] == "ok", explained(job)
    assert [stage["hosts"] for stage in record["stages"]] == [["n1", "n2"], ["n2", "n1"], ["n1"], ["n2"]]
    assert output_of(job, 1) == ["n2 0", "n1 1"]


@pytest.mark.parametrize("launcher", ["local", "none"])
def test_ranks_on_two_nodes_share_a_private_view(case, allocation, tmp_path, launcher):
    """With `none`, the command calls srun itself."""
    (home := tmp_path / "home").mkdir()
    (home / "last.pt").write_text("old\n")
    before = snapshot(home)
    script = """echo new >> last.pt; touch $SLURMD_NODENAME
        until [ -e n1 -a -e n2 ]; do sleep 0.01; done; echo $(cat last.pt)"""
    srun = ["srun", "-N", "2", "--job-name", "test", "-n2"] if launcher == "none" else []
    job = conducted(case, srun + sh(script), 'start("main")', nodes=2, cwd=str(home), launcher=launcher)
    assert run(job, env=allocation)["status"] == "ok", explained(job)
    assert "\n".join(output_of(job)).splitlines() == ["old new new"] * 2 and snapshot(home) == before


@pytest.mark.parametrize("is_needed_again", [False, True])
def test_an_audit_gives_back_the_node_that_it_no_longer_uses(case, submit, is_needed_again):
    script = f'start("main"); start("alone", like="reference"); {is_needed_again} and start("again")'
    job = conducted(case, sh("squeue -h -j $SLURM_JOB_ID -o %N"), script, nodes=2)
    submit(job, "--nodes=2", "--ntasks=2", own=True)
    wait_for(lambda: (case / "record.json").exists() and record_of(job)["ended"])
    assert (output_of(job, 0), output_of(job, 1)) == (["n[1-2]"] * 2, ["n1"]), explained(job)
    assert record_of(job)["status"] == ("lost" if is_needed_again else "ok")
    assert not list(case.rglob("slurm_job*"))


@pytest.mark.parametrize(
    ("srun", "holds", "status", "said"),
    [
        ("srun -N2 --ntasks-per-node=1 --", False, "ok", "n1"),
        ("srun", False, "ok", "n1"),
        ("srun -N2", True, "ok", "n[1-2]\nn[1-2]"),
        ("srun -w n1,n2", False, "ok", "n[1-2]\nn[1-2]"),
        ("[ $SLURM_NNODES = 2 ] && srun", False, "lost", ""),
    ],
)
def test_a_commands_own_srun_is_cut_down_to_the_node_that_is_left(case, submit, srun, holds, status, said):
    script = f'start("main"); start("alone", like="reference", may_fail=True, holds_nodes={holds})'
    job = conducted(case, sh(f"{srun} squeue -h -j $SLURM_JOB_ID -o %N"), script, nodes=2, launcher="itself")
    submit(job, "--nodes=2", "--ntasks=2", own=True)
    wait_for(lambda: (case / "record.json").exists() and record_of(job)["ended"])
    assert (output_of(job, 0), output_of(job, 1)) == (["n[1-2]\nn[1-2]"], [said]), explained(job)
    assert record_of(job)["status"] == status


@pytest.mark.torch
def test_a_trainer_without_the_probe_is_ended_on_any_node(case, allocation, trainer_python):
    words = ["srun", "-N1", "-n1", "-w", "n2", trainer_python, "-I", "-c", JOINING]
    job = conducted(case, words, 'start("main")', 1, launcher="itself")
    assert "runs PyTorch without it" in run(job, env=allocation | {"GLOO_SOCKET_IFNAME": "lo"})["reason"]
