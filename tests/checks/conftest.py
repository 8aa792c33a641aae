import pytest

from building import judged, planned, trained


@pytest.fixture
def run(tmp_path):
    """Plans, trains and judges the text of a suite."""
    return lambda suite, **settings: judged(trained(planned(tmp_path, suite, **settings)))
