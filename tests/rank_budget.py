"""Three workers have two ranks each. A test marked `crowded` may have all six, and runs alone."""

import fcntl
import os
from pathlib import Path

import pytest

WORKERS, RANKS_EACH = 3, 2
SLOW = ("tests/cluster", "tests/core", "tests/history", "tests/probed", "tests/test_docs", "tests/report")


def limit():
    """The variable that holds a real build to the ranks of the test that starts it."""
    return {"TRAINGATE_MAX_RANKS": os.environ.get("TEST_MAX_RANKS", str(RANKS_EACH))}


def is_crowded(item):
    return item.get_closest_marker("crowded") is not None


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return WORKERS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay together, to share their builds. The quick ones fill the gaps at the end."""
    items.sort(key=lambda item: (is_crowded(item), not item.nodeid.startswith(SLOW)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("crowded" if is_crowded(item) else item.location[0]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    os.environ["TEST_MAX_RANKS"] = str(RANKS_EACH * (WORKERS if is_crowded(item) else 1))
    if not hasattr(item.config, "workerinput"):
        return (yield)
    with Path(item.config.option.basetemp).with_name("ranks.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if is_crowded(item) else fcntl.LOCK_SH)
        return (yield)
