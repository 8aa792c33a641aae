"""What Linux can tell about processes and do to them.

The runner and the shim have only the standard library, so this one file reads /proc. All else uses psutil.
"""

from __future__ import annotations

import ctypes
import os

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


def adopt_orphans() -> None:
    """Descendants stay ours even when their parent ends or they call setsid."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_at_parents_death(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def descendants(spared: frozenset[int] = frozenset()) -> list[int]:
    """The living processes below this one, less the spared ones and all below those."""
    children: dict[int, list[int]] = {}
    dead = set()
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := _read(f"/proc/{name}/stat").rpartition(b")")[2].split()):
            children.setdefault(int(fields[1]), []).append(int(name))
            if fields[0] == b"Z" and int(fields[17]) <= 1:  # A zombie with threads still runs.
                dead.add(int(name))
    found = [os.getpid()]
    for pid in found:
        found += [child for child in children.pop(pid, []) if child not in spared]
    return [pid for pid in found[1:] if pid not in dead]


def of_process(pid: int, name: str) -> bytes:
    return _read(f"/proc/{pid}/{name}")


def thread_names(pid: int) -> list[bytes]:
    try:
        return [of_process(pid, f"task/{thread}/comm") for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def cpu_seconds_and_bytes_written(pid: int) -> tuple[float, int]:
    ticks = of_process(pid, "stat").rpartition(b")")[2].split()[11:13]
    written = of_process(pid, "io").partition(b"wchar:")[2].split()[:1]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), sum(map(int, written))


def out_of_memory_kills() -> int:
    """How many processes the kernel has ended for lack of memory since it started."""
    count = _read("/proc/vmstat").partition(b"\noom_kill ")[2].split(None, 1)
    return int(count[0]) if count else 0


def resident_mb() -> float:
    fields = _read("/proc/self/statm").split()
    return int(fields[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20 if fields else 0.0
