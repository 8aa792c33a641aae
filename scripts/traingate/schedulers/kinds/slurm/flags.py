"""A request in sbatch's words."""

import math
import re

from traingate.schedulers.request import Request

_GPU_OPTION = re.compile(r"(?:^| )(?:--gpus|-G|--gres[= ]\S*gpu)")
_WARNING = re.compile(r"--signal[= ][^ @]+(?:@(\d+))?")
_EXCLUDED = re.compile(r"(?:^| )(?:--exclude[= ]|-x ?)(\S+)")


def flags(request: Request) -> list[str]:
    """The user's options come after those that they may replace, and before those that they may not."""
    options = " ".join(request.options)
    words = [f"--nodes={request.nodes}", f"--ntasks={request.ranks}"]
    words += [f"--ntasks-per-node={request.ranks_per_node}"] if request.ranks > 1 else []
    words += [f"--cpus-per-task={request.cpus_per_rank}"]
    words += [f"--time={request.minutes + _warning_minutes(options)}"] if request.minutes else []
    if request.gpus_per_node and not _GPU_OPTION.search(options):  # sbatch takes only one such request.
        words.append(f"--gpus-per-node={request.gpus_per_node}")
    if request.memory_mb and "--mem-per-" not in options:
        words.append(f"--mem={request.memory_mb}M")
    words += [f"--partition={request.partition}"] if request.partition else []
    words += [f"--account={request.account}"] if request.account else []
    words += ["--exclusive"] if request.exclusive else []
    words += ["--export=ALL", *request.options]
    if request.exclude_nodes:
        words.append(f"--exclude={','.join([*_EXCLUDED.findall(options), *request.exclude_nodes])}")
    return [*words, f"--job-name={request.name}", "--output=/dev/null", "--no-requeue"]


def _warning_minutes(options: str) -> int:
    """--signal reaches a job that still counts as running, up to a minute early. So it must come late."""
    warning = _WARNING.search(options)
    return math.ceil(int(warning[1] or 60) / 60) + 1 if warning else 0
