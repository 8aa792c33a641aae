"""Endings that the test cluster cannot produce, from the messages in Slurm's source."""

import pytest

from traingate.launch.failure import Failure
from traingate.launch.launchers.srun import by_slurms_words

CRASH = Failure("crashed", "rank 1 was killed by signal 9 (SIGKILL)", "rank1.log")
CANCELLED = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2024-05-01T10:00:00"


@pytest.mark.parametrize(
    ("text", "failure", "rank_failed", "status"),
    [
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.", CRASH, True, "crashed"),
        (f"{CANCELLED} ***\nsrun: error: n1: task 1: Out Of Memory", CRASH, False, "crashed"),
        (f"{CANCELLED} DUE TO TIME LIMIT ***", CRASH, True, "timeout"),
        (f"{CANCELLED} DUE TO TIME LIMIT ***", None, False, "timeout"),
        (f"{CANCELLED} DUE TO PREEMPTION ***", None, False, "lost"),
        (f"{CANCELLED} ***", None, False, "lost"),
        ("srun: error: Node failure on n2", CRASH, True, "lost"),
        (
            "srun: error: Unable to create step for job 7: Unable to contact slurm controller",
            CRASH,
            False,
            "lost",
        ),
        ("srun: error: Socket timed out on send/recv operation", CRASH, True, None),
        ("srun: error: Socket timed out on send/recv operation", None, False, None),
        (f"{CANCELLED} ***", CRASH, True, None),
        (f"srun: error: n1: task 1: Killed\n{CANCELLED} ***", CRASH, False, None),
        ("srun: error: Unable to allocate resources: Invalid partition name specified", CRASH, False, None),
    ],
)
def test_srun_messages(text, failure, rank_failed, status):
    found = by_slurms_words(text, "launcher.log", failure, rank_failed)
    assert (found and found.status) == status


def test_out_of_memory_keeps_the_rank():
    found = by_slurms_words("srun: error: n1: task 1: Out Of Memory", "launcher.log", CRASH, True)
    assert (found.reason, found.log) == (f"out of memory: {CRASH.reason}", "rank1.log")
