"""Slurm's own lines in a launcher's log. Ranks write to other files, so no trainer can have printed them."""

import re

from traingate.launch.failure import Failure

_OUT_OF_MEMORY = "oom.kill|Out Of Memory|[Ee]xceeded .*memory limit"
_NODE_FAILURE = "DUE TO NODE FAILURE|Node failure on"
_UNREACHABLE = (
    "Unable to contact slurm|Socket timed out|Communication connection failure|Zero Bytes were"
    "|Unable to confirm allocation|job \\d+ has expired|already completing or completed"
    "|Task launch for .* failed|Job allocation \\d+ has been revoked"
)


def _line(words: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?m)^(?:\[[^\]]*\] )?(?:srun|slurmstepd[^:]*|error): .*(?:{words}).*", text)


def by_slurms_words(text: str, log: str, failure: Failure | None, rank_failed: bool) -> Failure | None:
    """A step that Slurm ended is not ok, even if its ranks caught the signal and exited with 0."""
    if failure and _line(_OUT_OF_MEMORY, text):
        return Failure("crashed", f"out of memory: {failure.reason}", failure.log)
    if line := _line("DUE TO TIME LIMIT", text):
        return Failure("timeout", f"Slurm's time limit: {line[0]}", log)
    if line := _line(_NODE_FAILURE, text):
        return Failure("lost", f"a node failed: {line[0]}", log)
    if line := _line("DUE TO PREEMPTION|DUE TO JOB REQUEUE", text):
        return Failure("lost", f"preempted: {line[0]}", log)
    # srun retries, so a complaint of its own must not excuse a rank that started and then crashed.
    if failure and not rank_failed and (line := _line(_UNREACHABLE, text)):
        return Failure("lost", f"Slurm could not run the step: {line[0]}", log)
    # Slurm also says CANCELLED when it ends a step for a failed task, but then it names the task first.
    line = _line("STEP .* CANCELLED AT", text)
    if line and not rank_failed and not _line(r": tasks? \d", text[: line.start()]):
        return Failure("lost", f"the step was cancelled: {line[0]}", log)
    return None
