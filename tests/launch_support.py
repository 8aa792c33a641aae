"""Jobs for the runner's tests, and the real runner to give them to."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from traingate.generate.stages import probe_variables
from traingate.launch import RUNNER
from traingate.records.build_folder import call_folder
from traingate.workflow.start import start

JOINING = """import time, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1); time.sleep(600)"""


def sh(script):
    return ["sh", "-c", script]


def python(script):
    return [sys.executable, "-S", "-c", script]


def role(command, count=1, server=False, env=None):
    return {"command": command, "count": count, "server": server, "env": env or {}}


def hook(command, per_node=False):
    return {"command": command, "per_node": per_node}


def make_job(folder, command=(), stages=({},), **keys):
    """Keys of a stage apply to every stage; `stages` holds what differs."""
    shared = {"name": "main", "command": list(command), "roles": {}, "ranks": 1, "env": {}, "timeout": None}
    shared |= {"cwd": f"{folder}/work", "launcher": "local"}
    shared |= {key: keys.pop(key) for key in list(keys) if key in shared and key != "timeout"}
    stages = [shared | stage for stage in stages]
    for stage in stages:
        if isinstance(stage["launcher"], str):
            stage["launcher"] = {"kind": stage["launcher"]}
        if stage["roles"]:
            stage["ranks"] = sum(role["count"] for role in stage["roles"].values())
    return {
        **{"folder": str(folder), "fingerprint": "first", "stages": stages, "timeout": 120, "retries": 1},
        **{"ranks": max(stage["ranks"] for stage in stages), "nodes": 1, "cpus_per_rank": 1, "pack": 1},
        **{"gpus_per_node": 0, "exclusive": False, "serial": False, "programs": {}, "needs": {}},
        **dict.fromkeys(["memory_mb", "silence", "partition", "account", "inherit", "conda", "container"]),
        **{key: [] for key in ("submit_options", "wrapper", "modules", "before", "after")},
        **keys,
    }


CONDUCTING = """
import json, os
job = json.loads(input())
def send(**line): print(json.dumps(line), flush=True)
def say(text): send(say=text)
def ask(name, like="main", **keys): send(name=name, like=like, **keys)
def start(name, **keys): return ask(name, **keys) or json.loads(input())
"""


def conducted(folder, command, script, ranks=2, probe=(), **keys):
    """The script is its conductor. The second template has one rank."""
    probe = {"enabled": True, "reference": True, "versus": None, "in_place": False, **dict(probe)}
    probe |= {"steps": 3, "dropout": True, "perturb": False}
    env = keys.pop("env", {})
    stages = [
        {"name": name, "ranks": count, "env": env | probe_variables(probe, str(folder), name, env)}
        | {"private": not probe["in_place"]}
        for name, count in (("main", ranks), ("reference", 1))
    ]
    return make_job(folder, command, stages, conductor=python(CONDUCTING + textwrap.dedent(script)), **keys)


def job_command(path, *jobs):
    path.write_text(json.dumps({"format": 1, "commit": "abc123", "cases": jobs}))
    return [*RUNNER, str(path)]


def train(plan):
    """Starts the plan's build and runs its jobs in turn, with no Snakemake."""
    start(plan)
    for job_file in sorted(call_folder(plan).glob("jobs/**/*.json")):
        subprocess.run([*RUNNER, job_file], check=True)
    return plan


def record_of(job):
    return json.loads(Path(job["folder"], "record.json").read_text())


def output_of(job, stage=-1):
    """Each rank's log, in rank order."""
    logs = [log for log in record_of(job)["stages"][stage]["logs"] if log["rank"] is not None]
    return [Path(job["folder"], log["path"]).read_text().strip() for log in logs]


def run(job, env=None, before=(), status=0):
    command = job_command(Path(f"{job['folder']}.json"), job)
    done = subprocess.run(
        [*before, *command], env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=200
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, (done.stderr, record_of(job))
    return record_of(job)


def explained(job):
    """For the message of a failed assertion."""
    logs = sorted(Path(job["folder"], "logs").iterdir())
    return "\n".join([record_of(job)["reason"], *(f"{log.name}: {log.read_text()[-2000:]}" for log in logs)])


def snapshot(folder):
    """All that a user could notice of its files."""
    found = {}
    for path in [folder, *folder.rglob("*")]:
        facts = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        found[path] = (facts.st_mode, facts.st_mtime_ns, facts.st_ctime_ns, facts.st_nlink, content)
    return found


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def pids_in(job, count):
    """Waits until the case's commands have written this many process ids to `pids`."""
    path = Path(job["folder"], "work", "pids")
    wait_for(lambda: path.exists() and len(path.read_text().split()) >= count)
    return [int(pid) for pid in path.read_text().split()]


def alive(pids):
    states = subprocess.run(
        ["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True
    )
    return [state for state in states.stdout.split() if not state.startswith("Z")]
