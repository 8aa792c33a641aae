"""The GPUs that a process may use."""

from __future__ import annotations

import os
from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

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


def rotated(items: list[str], places: int) -> list[str]:
    return [items[(index + places) % len(items)] for index in range(len(items))]


@cache
def _installed(path: str | None) -> int:
    import shutil

    if program := shutil.which("nvidia-smi", path=path):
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
