"""What the test cluster cannot do, with answers as Slurm's manual and source give them."""

import pytest

from launch_support import make_job
from traingate import schedulers
from traingate.launch import endings
from traingate.schedulers.base import Allocation
from traingate.schedulers.kinds.slurm import cpus_by_node
from traingate.schedulers.request import request_for


@pytest.fixture
def scheduler(monkeypatch):
    """`answers` maps a command's first word to its output, or to an error."""
    slurm = schedulers.find("slurm")
    slurm.answers, slurm.asked = {"sbatch": "7", "scancel": ""}, []

    def run(*command, **_):
        slurm.asked.append(" ".join(command))
        if isinstance(answer := slurm.answers[command[0]], OSError):
            raise answer
        return answer

    monkeypatch.setattr(slurm, "run", run)
    return slurm


def submit(scheduler, count=1, **keys):
    return scheduler.submit(request_for([make_job("case", **keys)] * count, "tg.x", "true"))


PLAIN = "--nodes=1 --ntasks=1 --cpus-per-task=1"
OWN = ["--gres=gpu:v100-32:1,tmp:10G", "--mem-per-cpu=2G", "-C", "a&b"]


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({}, f"{PLAIN} --time=4 --export=ALL"),  # SBATCH_PARTITION counts
        ({"count": 5, "timeout": 600}, f"{PLAIN} --time=54 --export=ALL"),
        (
            {"ranks": 8, "nodes": 2, "gpus_per_node": 4, "cpus_per_rank": 6, "exclusive": True},
            "--nodes=2 --ntasks=8 --ntasks-per-node=4 --cpus-per-task=6 --time=4 --gpus-per-node=4"
            " --exclusive --export=ALL",
        ),
        ({"submit_options": OWN, "gpus_per_node": 1}, f"{PLAIN} --time=4 --export=ALL {' '.join(OWN)}"),
        ({"submit_options": ["--gpus=1"]}, f"{PLAIN} --time=4 --export=ALL --gpus=1"),
        ({"container": {"runtime": "pyxis"}}, f"{PLAIN} --time=19 --export=ALL"),
        ({"submit_options": ["--signal=USR1@300"]}, f"{PLAIN} --time=10 --export=ALL --signal=USR1@300"),
        (
            {"submit_options": ["-x", "n9"], "exclude_nodes": ["n1"]},
            f"{PLAIN} --time=4 --export=ALL -x n9 --exclude=n9,n1",
        ),
    ],
)
def test_what_sbatch_is_asked(scheduler, keys, flags):
    submit(scheduler, **keys)
    assert scheduler.asked == [f"sbatch --parsable {flags} --job-name=tg.x --output=/dev/null --no-requeue"]


POLICY = "sbatch: error: Batch job submission failed:"
POLICY += " Job violates accounting/QOS policy (job submit limit"


@pytest.mark.parametrize(
    ("cause", "is_temporary"),
    [("sbatch: error: AssocMaxSubmitJobLimit ", True), ("", True), ("sbatch: error: QOSMinGRES ", False)],
)
def test_only_a_full_queue_is_waited_for(scheduler, cause, is_temporary):
    scheduler.answers["sbatch"] = OSError(cause + POLICY)
    with pytest.raises(OSError) as refusal:
        submit(scheduler)
    assert isinstance(refusal.value, BlockingIOError) == is_temporary


NEVER = (
    "QOSMinGRES QOSMaxCpuPerNode AssocMaxWallDurationPerJobLimit MaxMemPerLimit InvalidQOS AccountNotAllowed"
)


@pytest.mark.parametrize(
    ("reason", "nodes", "kind"),
    [
        *((reason, 1, "stuck") for reason in NEVER.split()),
        *((reason, 1, "queued") for reason in ("Priority", "QOSMaxJobsPerUserLimit", "ReqNodeNotAvail")),
        ("PartitionNodeLimit", 4, "queued"),  # Some nodes are drained.
        ("PartitionNodeLimit", 5, "stuck"),
    ],
)
def test_which_pending_jobs_can_never_start(scheduler, reason, nodes, kind):
    scheduler.answers["squeue"] = f"7|PENDING|{reason}|big|{nodes}|tg.call\n8|RUNNING|None|big|1|other\n"
    scheduler.answers["scontrol"] = (
        "PartitionName=big MaxNodes=4 MinNodes=0 TotalNodes=9\nPartitionName=x MaxNodes=9"
    )
    assert scheduler.poll("call", ["7"]) == {"7": (kind, reason)}


def test_a_job_on_another_cluster_is_followed_and_cancelled_there(scheduler):
    scheduler.answers |= {"sbatch": "7;far\n", "squeue": "CLUSTER: far\n7|RUNNING|None|p|1|tg.call\n"}
    job = submit(scheduler, submit_options=["-M", "far"])
    assert scheduler.poll("call", [job]) == {job: ("running", "")}
    scheduler.cancel([job])
    assert "--clusters=far" in scheduler.asked[1]
    assert scheduler.asked[2] == "scancel --clusters=far 7"


@pytest.mark.parametrize(("sibling", "kind"), [("", "running"), ("7|COMPLETED|None|p|1|tg.call\n", "done")])
def test_a_revoked_job_runs_elsewhere_in_its_federation(scheduler, sibling, kind):
    scheduler.answers["squeue"] = f"{sibling}7|REVOKED|None|p|1|tg.call\n"
    assert scheduler.poll("call", ["7"]) == {"7": (kind, "")}


def test_a_list_of_cpus_that_slurm_cut_short():
    cut = ",".join(map(str, range(0, 256, 2)))[:127]
    details = f"NumCPUs=260\n  Nodes=a,b CPU_IDs={cut} Mem=0\n  Nodes=c CPU_IDs=0-2,7 Mem=0"
    assert cpus_by_node(details, lambda hosts: hosts.split(",")) == {"a": 128, "b": 128, "c": 4}


class Idle:
    interrupted = 0

    def wait(self, seconds):
        pass


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("JobState=RUNNING Reason=None PreemptTime=None", None),
        ("JobState=RUNNING Reason=None PreemptTime=2026-01-01T10:00:00", "lost"),
        ("JobState=COMPLETING Reason=None", "lost"),
        ("JobState=COMPLETING Reason=TimeLimit", "timeout"),
        ("JobState=OUT_OF_MEMORY Reason=OutOfMemory", "crashed"),
        ("JobState=NODE_FAIL Reason=NodeDown", "lost"),
        ("JobState=PENDING Reason=BeginTime", "lost"),
        ("JobState=A_STATE_OF_A_LATER_RELEASE", "lost"),
        ("", "lost"),
        (OSError("Unable to contact slurm controller"), "lost"),
    ],
)
def test_a_case_counts_only_if_its_job_is_known_to_run_on(scheduler, monkeypatch, answer, status):
    monkeypatch.setattr(endings, "PATIENCE_SECONDS", 0.01)
    scheduler.answers["scontrol"] = answer
    found = endings.of_own_job(Allocation(scheduler, "7"), Idle(), has_failed=False)
    assert (found and found.status) == status


@pytest.mark.parametrize(
    ("keys", "minutes"),
    [
        ({}, 30),
        ({"partition": "debug"}, 10),
        ({"submit_options": ["-p", "debug"]}, 10),
        ({"partition": "x"}, 30),
    ],
)
def test_an_audit_asks_for_a_time_that_fits_it_and_the_partition(scheduler, keys, minutes):
    scheduler.answers["scontrol"] = (
        "PartitionName=debug Default=NO MaxTime=00:10:00\nPartitionName=long Default=YES MaxTime=UNLIMITED"
    )
    submit(scheduler, timeout=7200, is_short=True, **keys)
    assert f" --time={minutes} " in scheduler.asked[-1]


@pytest.mark.parametrize(
    ("kind", "asked"), [("INT <= YES YES", "2"), ("INT <= YES JOB", "8"), ("INT <= YES NO", "8")]
)
def test_grid_engine_multiplies_a_consumable_by_the_slots(monkeypatch, kind, asked):
    engine, heard = schedulers.find("gridengine"), []
    monkeypatch.setattr(engine, "run", lambda *words, **_: heard.append(words) or f"gpu g {kind} 0 0")
    submit(engine, ranks=4, gpus_per_node=8, submit_options=["-pe", "smp", "4"])
    assert f"h_rt=240,gpu={asked}" in heard[-1]
