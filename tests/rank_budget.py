"""Three workers have two ranks each. A test marked `ranks(N)` borrows those of its neighbours, who wait."""

import fcntl
import os
from pathlib import Path

import pytest

WORKERS, RANKS_EACH = 3, 2
SLOW = ("tests/cluster", "tests/core", "tests/history", "tests/probed", "tests/test_docs", "tests/report")
_held = []  # locked files, one for each share of the ranks


def limit():
    """The variable that holds a real build to the ranks of the test that starts it."""
    return {"TRAINGATE_MAX_RANKS": os.environ.get("TEST_MAX_RANKS", str(RANKS_EACH))}


def shares_of(item):
    marker = item.get_closest_marker("ranks")
    return -(-marker.args[0] // RANKS_EACH) if marker else 1


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return WORKERS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay together, to share their builds. Those that stop every other worker come last."""
    order = {2: 0, 1: 1, 3: 2}
    items.sort(key=lambda item: (order[shares_of(item)], not item.nodeid.startswith(SLOW)))
    for item in items:
        shares = shares_of(item)
        item.add_marker(pytest.mark.xdist_group(item.location[0] if shares == 1 else f"{shares} shares"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    """Borrowed ranks are kept while the next test needs them too, since getting them means waiting."""
    shares = shares_of(item)
    os.environ["TEST_MAX_RANKS"] = str(RANKS_EACH * shares)
    if not _held and (worker := getattr(item.config, "workerinput", {}).get("workerid")):
        own = int(worker.removeprefix("gw"))
        for share in sorted((own + other) % WORKERS for other in range(shares)):
            _held.append(Path(item.config.option.basetemp).with_name(f"share{share}").open("a"))
            fcntl.flock(_held[-1], fcntl.LOCK_EX)
    try:
        return (yield)
    finally:
        while _held and not (nextitem and shares_of(nextitem) == shares > 1):
            _held.pop().close()
