"""The GPUs that a process may use, and their sharing among the cases on one machine."""

from __future__ import annotations

import errno
import os
from contextlib import contextmanager
from functools import cache

from traingate.launch.failure import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Iterator, Mapping

    from traingate.launch.children import Children
    from traingate.records.job import Job
    from traingate.schedulers.base import Allocation

# HIP reads the first of these that is set, and CUDA the second.
_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_AMD_NODES = "/sys/class/kfd/kfd/topology/nodes"


def variable_in(env: Mapping[str, str]) -> str:
    return next((name for name in _VARIABLES if name in env), _VARIABLES[-1])


def visible(env: Mapping[str, str]) -> list[str]:
    """
    >>> visible({"CUDA_VISIBLE_DEVICES": "2, 0,-1,1"}), visible({"CUDA_VISIBLE_DEVICES": ""})
    (['2', '0'], [])
    """
    if (listed := env.get(variable_in(env))) is None:
        amd = env.get("ROCR_VISIBLE_DEVICES")  # The other variables count within this one's list.
        return [str(index) for index in range(len(amd.split(",")) if amd else _installed(env.get("PATH")))]
    devices = []
    for device in map(str.strip, listed.split(",")):
        if not (device.isdecimal() or device.startswith(("GPU-", "MIG-"))):
            break
        devices.append(device)
    return devices


def narrowed(env: Mapping[str, str], count: int | None, rotate: int) -> dict[str, str]:
    """The variable that shows `count` of the visible GPUs, from the one `rotate` places on."""
    if not (devices := visible(env)):
        return {}
    return {variable_in(env): ",".join(rotated(devices, rotate)[:count])}


@contextmanager
def reserved(job: Job, call: str, children: Children, allocation: Allocation | None) -> Iterator[None]:
    """Waits for GPUs that no other case of this call has, and shows only those, as a scheduler would."""
    devices = [] if allocation or not call else visible(os.environ)
    if not (count := min(_wanted(job, len(devices)), len(devices))):
        yield
        return
    while not (claims := _claim(devices, count, call)):
        children.wait(0.2)
        if children.interrupted:
            raise Failure("lost", "not started")
    name = variable_in(os.environ)
    before, os.environ[name] = os.environ.get(name), ",".join(claims)
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})
        for claim in claims.values():
            claim.close()


def _wanted(job: Job, all_of_them: int) -> int:
    """None for a case that names its own devices, or that runs elsewhere."""
    envs = [part["env"] for stage in job["stages"] for part in (stage, *stage["roles"].values())]
    launchers = [stage["launcher"] for stage in job["stages"]]
    is_elsewhere = any(one.get("kind") in ("srun", "jsrun") or one.get("hosts") for one in launchers)
    if is_elsewhere or any(name.endswith("_VISIBLE_DEVICES") for env in envs for name in env):
        return 0
    may_launch = (
        "conductor" in job or job["serial"] or any(one.get("kind") in ("none", "itself") for one in launchers)
    )
    return job["gpus_per_node"] or (all_of_them if may_launch or job["exclusive"] else job["ranks"])


def _claim(devices: list[str], count: int, call: str) -> dict[str, socket.socket]:
    """All or none. A claim is a socket's name, which dies with its process and needs no file system."""
    import socket
    import zlib

    claims = {}
    for device in devices:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0traingate {zlib.crc32(os.fsencode(call))} {device}")
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
            continue
        claims[device] = claim
        if len(claims) == count:
            return claims
    for claim in claims.values():
        claim.close()
    return {}


def rotated(items: list[str], places: int) -> list[str]:
    return [items[(index + places) % len(items)] for index in range(len(items))]


@cache
def _installed(path: str | None) -> int:
    programs = (f"{folder}/nvidia-smi" for folder in (path or "").split(os.pathsep))
    if program := next(filter(os.path.isfile, programs), None):
        import subprocess

        listing = subprocess.run([program, "-L"], stdin=subprocess.DEVNULL, capture_output=True).stdout
        return sum(line.startswith(b"GPU ") for line in listing.splitlines())
    count = 0
    for node in os.listdir(_AMD_NODES) if os.path.isdir(_AMD_NODES) else []:
        try:
            with open(f"{_AMD_NODES}/{node}/gpu_id") as file:
                count += file.read().strip() != "0"
        except OSError:  # It belongs to another job.
            continue
    return count
