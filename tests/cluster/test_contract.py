"""What every scheduler must do. The real runner and the executor's follower take part; Snakemake does not."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from batch_systems import SYSTEMS
from launch_support import alive, hook, job_command, make_job, output_of, pids_in, record_of, sh, wait_for
from traingate import plugins, schedulers
from traingate.schedulers.base import job_script
from traingate.schedulers.request import request_for
from traingate.workflow import follower, submitted
from traingate.workflow.scheduler_diagnosis import check_schedulers
from traingate.workflow.work import Training

WAITS = sh("trap 'exit 0' TERM; echo $$ >> pids; until [ -e ../../go ]; do sleep 0.05; done")
ALL = [pytest.param(name, marks=[pytest.mark.slurm] * (name == "slurm")) for name in SYSTEMS]
for_all = pytest.mark.parametrize("queue", ALL, indirect=True)
for_clusters = pytest.mark.parametrize("queue", ALL[1:], indirect=True)


class Queue:
    def __init__(self, name, system, folder):
        self.name, self.system, self.folder = name, system, folder
        self.scheduler = schedulers.find(name)
        self.scheduler.poll_seconds = 0.1
        self.call = folder / "calls" / f"call-{os.urandom(4).hex()}"
        self.call.mkdir(parents=True)
        self.said = []
        self.follower = follower.Follower(self.scheduler, self.call, 20, self.said.append)
        self.jobs = []
        submitted.begin(self.call, self.scheduler)

    def case(self, name, command=("true",), **keys):
        return make_job(self.folder / name, command, **{"retries": 0, **keys})

    def add(self, *cases):
        command = job_command(Path(f"{cases[0]['folder']}.json"), *cases)
        work = Training(command[-1], Path(f"{cases[0]['folder']}.log"))
        script = job_script(f"exec {shlex.join(command)}", work.log, self.scheduler)
        self.jobs.append(follower.Followed(request_for(cases, f"tg.{self.call.name}", script), work))
        self.follower.advance([job for job in self.jobs if not job.is_over])
        return self.jobs[-1]

    def wait(self):
        def advance():
            self.follower.advance([job for job in self.jobs if not job.is_over])
            return all(job.is_over for job in self.jobs)

        wait_for(advance)

    def let_cases_end(self):
        (self.folder / "go").touch()


@pytest.fixture
def queue(request, tmp_path, monkeypatch):
    name = request.param
    env = {} if name == "local" else request.getfixturevalue(name)
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)
    queue = Queue(name, SYSTEMS[name](env), tmp_path)
    yield queue
    queue.let_cases_end()
    assert submitted.cancel_all(queue.call)


def test_every_built_in_scheduler_is_under_contract():
    assert set(SYSTEMS) == plugins.built_in("scheduler")


@for_all
def test_a_pack_shares_a_job_and_each_case_keeps_its_outcome(queue):
    cases = [queue.case("a", ["echo", "a $b 'c'"]), queue.case("b", ["false"]), queue.case("c")]
    job = queue.add(*cases)
    queue.wait()
    assert [record_of(case)["status"] for case in cases] == ["ok", "crashed", "ok"]
    assert (job.problem, output_of(cases[0])) == ("", ["a $b 'c'"])
    labels = {record_of(case).get("job") for case in cases}
    assert labels == {None if queue.name == "local" else f"{queue.scheduler.title} job {job.job}"}


@for_clusters
def test_resources_are_asked_for_and_the_ranks_get_the_jobs_hosts(queue):
    script = sh(f"echo ${{SLURMD_NODENAME-${{MINI_LSF_HOST-localhost}}}} $RANK $WORLD_SIZE; {WAITS[2]}")
    said = hook(sh("echo ${SLURMD_NODENAME-${MINI_LSF_HOST-localhost}} >> ../said"), per_node=True)
    keys = {"ranks": 2, "nodes": 2, "cpus_per_rank": 2, "memory_mb": 100, "account": "ml", "timeout": 600}
    case = queue.case("a", script, before=[said], **keys)
    job = queue.add(case)
    expected = {
        "slurm": "2 nodes, 4 CPUs, 100M, 12:00, ml",
        "gridengine": "mpi range: 4; h_rt=720,mem_free=100M; ml",
        "lsf": "-n 4 -R span[ptile=2] rusage[mem=100MB/host] -W 12 -P ml",
    }
    assert queue.system.asked(job.job) == expected[queue.name]
    queue.let_cases_end()
    queue.wait()
    nodes = queue.system.nodes
    assert output_of(case) == [f"{nodes[0]} 0 2", f"{nodes[-1]} 1 2"], record_of(case)
    assert sorted(Path(case["folder"], "said").read_text().split()) == list(nodes)


@for_clusters
def test_a_full_queue_loses_no_case(queue):
    cases = [queue.case(name, WAITS) for name in "abcd"]
    with queue.system.capped(2):
        jobs = [queue.add(case) for case in cases]
        assert [bool(job.job) for job in jobs] == [True, True, False, False]
        queue.let_cases_end()
        queue.wait()
    assert [(record_of(case)["status"], record_of(case)["attempt"]) for case in cases] == [("ok", 1)] * 4


@for_clusters
def test_a_job_that_cannot_run_is_lost_with_the_reason(queue):
    refused, too_big = (
        queue.case("a", partition="nowhere", retries=1),
        queue.case("b", ranks=3, nodes=3, cpus_per_rank=3),
    )
    jobs = [queue.add(refused), queue.add(too_big)]
    queue.wait()
    assert [record_of(case)["status"] for case in (refused, too_big)] == ["lost", "lost"]
    assert f"{queue.scheduler.title} refused the job: " in record_of(refused)["reason"]
    assert [bool(job.problem) for job in jobs] == [True, False]  # Only the first has a retry left.


@for_all
def test_a_cancelled_case_is_lost_though_it_exits_with_0(queue):
    first, case, last = queue.case("a"), queue.case("b", WAITS), queue.case("c")
    job = queue.add(first, case, last)
    pids = pids_in(case, 1)
    queue.scheduler.cancel([job.job])
    queue.wait()
    assert [record_of(each)["status"] for each in (first, case, last)] == ["ok", "lost", "lost"]
    wait_for(lambda: not alive(pids))


@pytest.mark.parametrize("queue", ["lsf"], indirect=True)
def test_the_jobs_end_counts_where_the_runner_could_not_know(queue):
    """LSF calls a job RUN while it ends it. Here its signal reaches only the trainer."""
    case = queue.case("a", WAITS)
    job = queue.add(case)
    (pid,) = pids_in(case, 1)
    Path(queue.system.env["MINI_LSF"], job.job, "reason").write_text(
        "TERM_RUNLIMIT: job killed after its limit"
    )
    os.kill(pid, signal.SIGTERM)
    queue.wait()
    assert record_of(case)["reason"] == f"LSF job {job.job} reached its time limit"


@for_clusters
@pytest.mark.own_slurm
def test_a_case_on_a_lost_node_is_lost(queue, monkeypatch):
    monkeypatch.setattr(follower, "UNREACHABLE_SECONDS", 0.2)
    case = queue.case("a", WAITS, retries=1)
    job = queue.add(case)
    pids = pids_in(case, 1)
    with queue.system.without_node_of(job.job):
        queue.wait()
        queue.let_cases_end()
        wait_for(lambda: not alive(pids))
    assert record_of(case)["status"] == "lost"
    assert "node" in job.problem


@for_all
def test_a_forgotten_job_is_judged_by_its_records(queue, monkeypatch):
    done, cut = queue.case("a"), queue.case("b", WAITS)
    jobs = [queue.add(done), queue.add(cut)]
    pids_in(cut, 1)
    wait_for(lambda: jobs[0].work.has_answered())
    queue.follower.latency = 0.2
    monkeypatch.setattr(queue.scheduler, "poll", lambda *_: {})
    monkeypatch.setattr(queue.scheduler, "state", lambda *_: None)
    queue.wait()
    queue.let_cases_end()  # Its runner then finds that the folder is no longer its own.
    wait_for(lambda: submitted.unfinished(queue.call) == {})
    assert record_of(done)["status"] == "ok"
    assert record_of(cut)["reason"].endswith("vanished from the queue")


@for_all
@pytest.mark.ranks(4)
def test_another_process_cancels_the_jobs_of_a_killed_controller_and_no_others(queue, tmp_path):
    stranger = Queue(queue.name, queue.system, tmp_path / "other")
    held = {"submit_options": [queue.system.hold]} if queue.system.hold else {}
    strangers = stranger.add(stranger.case("a", WAITS, **held))
    running = queue.case("a", WAITS)
    queue.add(running)
    queue.add(queue.case("b", WAITS, **held))
    pids = pids_in(running, 1)
    script = "import sys, traingate.workflow.submitted as s; assert s.cancel_all(s.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, queue.call], check=True)
    wait_for(lambda: not alive(pids))
    assert submitted.unfinished(queue.call) == {}
    assert list(submitted.unfinished(stranger.call)) == [strangers.job]
    assert submitted.cancel_all(stranger.call)


@for_all
def test_no_rank_runs_on_an_excluded_node(queue):
    first, *others = queue.system.nodes or [os.uname().nodename]
    script = sh("echo ${SLURMD_NODENAME-$LSB_MCPU_HOSTS} > ../../ran")
    case = queue.case("a", script, exclude_nodes=[first])
    queue.add(case)
    queue.wait()
    if others:
        assert (queue.folder / "ran").read_text().split()[0] == others[0]
    else:
        assert record_of(case)["status"] == "lost"
        assert not (queue.folder / "ran").exists()


@for_clusters
def test_doctor_tries_each_request_and_a_node(queue):
    cases = [{"id": "a", "job": queue.case("a")}, {"id": "b", "job": queue.case("b", partition="nowhere")}]
    plan = {"site": "s", "call": queue.call.name, "settings": {"results": str(queue.folder), "plugins": []}}
    plan |= {
        "tier": "quick",
        "suites": [{"name": "s", "cases": cases}],
        "jobs": [{"suite": "s", "cases": [name]} for name in "ab"],
    }
    refused, accepted, probed = check_schedulers(plan, queue.name)
    assert (refused.level, accepted.level, probed.level) == ("FAILED", "ok", "ok"), probed
    assert "accepts 1 of 2" in accepted.text
    assert probed.text.startswith("a node runs")
    wait_for(lambda: submitted.unfinished(queue.call) == {})


@pytest.mark.parametrize("queue", ["gridengine"], indirect=True)
def test_grid_engine_starts_a_command_on_a_node_of_the_job(queue):
    """The test cluster has one node, so no case needs this."""
    command = [*queue.scheduler.remote("localhost"), *sh('echo "$0" $TEST'), "a b"]
    case = queue.case("a", command, ranks=2, launcher="none", env={"TEST": "passed on"})
    queue.add(case)
    queue.wait()
    assert output_of(case) == ["a b passed on"]
