import time

import pytest

from traingate.extract.case import extract_case
from traingate.records.arrays import running_steps
from traingate.records.series import NO_STEP


class Case:
    """A finished case's folder, as the runner leaves it."""

    def __init__(self, folder):
        self.folder = folder
        self.work = folder / "work"
        self.started = time.time() - 600
        self.ended = None
        self.handed_over_ns = {}  # by stage

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def extract(self, *sources, logs=None, status="ok", stages=("main",)):
        """`logs` maps ranks to their output. The series come with lists, to compare easily."""
        listed = [
            {"path": str(self.write(f"../{rank}.log", text)), "rank": rank, "server": False}
            for rank, text in (logs or {}).items()
        ]
        job = {"stages": [{"name": name, "cwd": str(self.work)} for name in stages]}
        record = {
            "status": status,
            "started": self.started,
            "ended": self.ended,
            "stages": [{"name": name, "logs": listed} for name in stages],
        }
        for stage in record["stages"]:
            if stage["name"] in self.handed_over_ns:
                stage["handed_over_ns"] = self.handed_over_ns[stage["name"]]
        defaults = dict.fromkeys(("name", "pattern", "format", "file", "stage"))
        defaults |= {"rename": {}, "scale": 1, "expect": {}}
        found = extract_case(self.folder, job, record, [defaults | source for source in sources])
        for series in (series for stage in found["stages"].values() for series in stage):
            series["running"] = running_steps(series).tolist()
            series["steps"] = [None if step == NO_STEP else step for step in series["steps"].tolist()]
            series["values"] = series["values"].tolist()
        return found

    def series(self, *sources, **options):
        found = self.extract(*sources, **options)
        assert found["problems"] == []
        return found["stages"]["main"]

    def read(self, content, file="train.log", **source):
        """A file's series by metric, or by (metric, rank, instance) where it has either."""
        self.write(file, content)
        found = {}
        for series in self.series({"file": file, **source}):
            key = (series["metric"], series["rank"], series["instance"])
            found[key[0] if key[1:] == (None, None) else key] = series
        return found

    def values(self, content, **source):
        return {key: series["values"] for key, series in self.read(content, **source).items()}

    def problem(self, content, file="train.log", **source):
        self.write(file, content)
        (problem,) = self.extract({"file": file, **source})["problems"]
        return problem


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


@pytest.fixture(scope="module")
def shared_case(tmp_path_factory):
    """For property tests, whose examples overwrite one file."""
    return Case(tmp_path_factory.mktemp("case"))
