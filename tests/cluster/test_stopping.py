"""A build that is stopped or killed on one machine."""

import json
import os
import signal

import pytest

# Snakemake's loop stops for good once the case has ended.
HANGS = """
import sys, time, traingate.commands, traingate.workflow.supervisor as supervisor
from snakemake.scheduling.job_scheduler import JobScheduler
run = JobScheduler.run
def hang(self, jobs, **keys):
    if jobs[0].name == "extract":
        supervisor.STALL_SECONDS = 0.5
        time.sleep(300)
    run(self, jobs, **keys)
JobScheduler.run = hang
sys.exit(traingate.commands.main())
"""


def start_midway(site, start):
    """`fast` has ended, and `slow` is training."""
    site.suite("fast", "slow")
    process = start("-c2")
    site.wait_until_training("slow")
    site.wait_until_ended(process, "fast")
    return process


@pytest.mark.parametrize(("way", "name"), [("start", "SIGINT"), ("start_plain", "SIGHUP")])
def test_a_signal_ends_the_cases_and_reports_what_exists(site, way, name):
    process = start_midway(site, getattr(site, way))
    assert not site.summary()["complete"]
    process.send_signal(getattr(signal, name))
    output = site.end(process, 1)
    site.assert_red(f"stopped by {name}")
    assert site.statuses() == {"fast": "ok", "slow": "lost"}
    assert output.count("Report: ") == 1
    assert len(site.starts("slow")) == 1
    assert site.processes() == []


def test_the_deadline_stops_the_build(site):
    site.suite("slow")
    site.run("--deadline", "1s", status=1)
    site.assert_red("deadline of 1 s")
    assert site.processes() == []


def test_snakemake_hangs(site):
    site.suite("a")
    site.end(site.start(program=("-c", HANGS, "run", "-c1")), 1)
    site.assert_red("Snakemake hung")
    assert site.statuses() == {"a": "ok"}
    assert site.processes() == []


def test_after_sigkill_the_cleaner_ends_everything_and_reports(site):
    process = start_midway(site, site.start_plain)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    site.wait_for(lambda: not site.processes())
    site.assert_red("the controller was killed")
    assert site.statuses() == {"fast": "ok", "slow": "lost"}


def test_a_second_call_is_refused_until_the_first_is_dead_and_then_resumes(site):
    process = start_midway(site, site.start)
    build = site.summary()["build"]
    assert f"the build {build} is still running" in site.run(status=2)
    assert site.summary()["build"] == build

    (claim,) = (json.loads(path.read_text()) for path in site.results.glob(".running/*.json"))
    os.kill(claim["cleaner"][0], signal.SIGKILL)
    process.kill()
    process.wait()
    resumed = site.start("--build", "latest")
    site.wait_until_training("slow", times=2)
    assert site.starts("slow")[0] not in [process.pid for process in site.processes()]
    site.let_slow_cases_end()
    assert "was killed; ending what it left" in site.end(resumed, 0)
    assert len(site.starts("fast")) == 1
    assert len(site.cases()["slow"]["earlier"]) == 1
    assert site.processes() == []
    assert list(site.results.glob(".running/*")) == []
