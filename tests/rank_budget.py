"""Three workers share six ranks, in shares of two. A test marked `ranks(N)` takes more, and others wait."""

import fcntl
import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

WORKERS, RANKS_EACH = 3, 2
# These start no rank, but through the `traingate` fixtures.
RANKLESS = ("scripts/", "tests/checks", "tests/extract", "tests/report", "tests/tensors")
MOSTLY_WAITING = "tests/cluster/test_on_slurm"
SLOWEST = ("tests/probed/test_versions", "tests/test_docs")
SLOW = ("tests/cluster", "tests/core", "tests/history", "tests/probed")
_held = {}  # locked files, one for each share of the ranks


def limit():
    """The variable that holds a real build to the ranks of the test that starts it."""
    return {"TRAINGATE_MAX_RANKS": os.environ.get("TEST_MAX_RANKS", str(RANKS_EACH))}


def shares_of(item):
    if marker := item.get_closest_marker("ranks"):
        return -(-marker.args[0] // RANKS_EACH)
    has_command = not {"traingate", "module_traingate"}.isdisjoint(item.fixturenames)
    return int(has_command or not item.nodeid.startswith(RANKLESS))


def turn_of(item):
    """While one worker has two shares, the second waits for Slurm and the third needs no rank."""
    shares, name = shares_of(item), item.nodeid
    turns = [shares == 2, name.startswith(MOSTLY_WAITING), shares == 0]
    turns += [name.startswith(SLOWEST), name.startswith(SLOW), True]
    return len(turns) if shares == WORKERS else turns.index(True)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return WORKERS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay together, to share their builds. Those that stop every other worker come last."""
    items.sort(key=turn_of)
    for item in items:
        shares = shares_of(item)
        item.add_marker(pytest.mark.xdist_group(f"{shares} shares {item.location[0] if shares < 2 else ''}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    """Shares are kept while the next test needs as many, since getting them means waiting."""
    shares = shares_of(item)
    os.environ["TEST_MAX_RANKS"] = str(RANKS_EACH * shares)
    if len(_held) < shares and hasattr(item.config, "workerinput"):
        _take(shares, Path(item.config.option.basetemp).parent)
    try:
        return (yield)
    finally:
        while _held and not (nextitem and shares_of(nextitem) == shares):
            _held.popitem()[1].close()


def _take(shares, folder):
    """One worker takes at a time, so that no two hold half of what each needs."""
    with (folder / "taking").open("a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for share in itertools.cycle(range(WORKERS)):
            file = (folder / f"share{share}").open("a")
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _held[share] = file
            if len(_held) == shares:
                return
            if _held.get(share) is not file:
                file.close()
                time.sleep(0.02)
