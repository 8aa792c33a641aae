"""Whole builds through the real Snakemake."""

import csv
import json
import os
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

SUITE = """
    matrix: {model: [a, b]}
    run: {command: ["{{ suite_dir }}/train", "{{ model }}"]}
    metrics: [{name: accuracy, pattern: '%s (?P<value>\\S+)'}]
    checks: [{kind: agree, metric: accuracy, across: model, abs_tol: %s}]
"""


def trainer(traingate, accuracy_of_b):
    script = f"""\
        #!/bin/sh
        echo $1 >> "$(dirname "$0")/runs"
        [ $1 = a ] && echo accuracy 97 || echo accuracy {accuracy_of_b}
        echo top5 99
    """
    path = traingate.write("train", script)
    path.chmod(0o755)
    os.utime(path, (1e9, 1e9))


def trained(traingate):
    """Which cases ran since the last look."""
    runs = traingate.folder / "runs"
    found = sorted(runs.read_text().split()) if runs.exists() else []
    runs.unlink(missing_ok=True)
    return found


def test_new_builds_train_and_a_resumed_one_does_only_what_changed(traingate):
    trainer(traingate, 90)
    traingate.write("s.yaml", SUITE % ("accuracy", 1))
    failed = traingate("run", "s.yaml")
    first = traingate.summary()
    assert (failed.returncode, first["verdict"], trained(traingate)) == (1, "fail", ["a", "b"])
    check = first["suites"][0]["checks"][0]
    assert check["message"] in " ".join(failed.stdout.split())
    assert failed.stdout.splitlines()[-1].endswith("report.html")

    assert traingate(*shlex.split(check["rerun"])[1:]).returncode == 1
    second = traingate.summary()["build"]
    assert second != first["build"]
    assert trained(traingate) == ["a", "b"]

    traingate.write("s.yaml", SUITE % ("accuracy", 7))
    assert traingate("run", "--build", "latest").returncode == 0
    assert (traingate.summary()["build"], trained(traingate)) == (second, [])

    traingate.write("s.yaml", SUITE % ("top5", 0))
    assert traingate("run", "--build", "latest").returncode == 0
    assert trained(traingate) == []

    trainer(traingate, 10)
    traingate.write("s.yaml", SUITE % ("accuracy", 7))
    assert traingate("run", "--build", "latest", "--only", "model=a").returncode == 1
    assert trained(traingate) == ["a", "b"]
    assert traingate.summary(first["build"]) == first


def test_a_build_of_every_outcome(traingate):
    traingate.write(
        "mixed.yaml",
        """
        matrix: {end: [ok, crash, "=low"]}
        run:
          command: [sh, -c, 'echo $0 >> "$1"; echo world_size=1 x=$2; [ $0 != crash ]',
                    "{{ end }}", "{{ suite_dir }}/runs", "{{ 1 if end == '=low' else 9 }}"]
        checks: [{kind: bounds, metric: x, min: 5}]
        """,
    )
    traingate.write("twice.yaml", "run: {ranks: 2, command: [echo, world_size=1]}")
    traingate.write(
        "short.yaml",
        "run: {command: [echo, step=1 loss=2]}\n"
        "metrics: [{format: key_value, name: loss, expect: {steps: 2}}]",
    )
    traingate.write(
        "known.yaml",
        "run: {command: [echo, x=1]}\nchecks: [{kind: bounds, metric: x, min: 5}]\n"
        "known_failures: [{check: bounds_x, reason: slow disk, expires: 2999-01-01}]",
    )
    secret = {"API_TOKEN": "hunter2-hunter2"}
    assert traingate("run", ".", "--build", "b", env=secret).returncode == 1
    build = traingate.folder / "results/b"
    suites = {suite["name"]: suite for suite in traingate.summary()["suites"]}
    verdicts = {name: suite["verdict"] for name, suite in suites.items()}
    assert verdicts == {"known": "skip", "mixed": "fail", "short": "error", "twice": "error"}
    assert [check["verdict"] for check in suites["mixed"]["checks"]] == ["pass", "error", "fail"]
    assert "world size of 1, not the planned 2" in suites["twice"]["cases"][0]["reason"]
    assert len(list(ElementTree.parse(build / "junit.xml").iter("failure"))) == 1
    with (build / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["suite"], row["metric"]) == ("mixed", "x")]
    assert [(row["end"], row["value"]) for row in rows] == [("ok", "9.0"), ("'=low", "1.0")]
    assert not any(b"hunter2" in path.read_bytes() for path in traingate.folder.rglob("*") if path.is_file())

    trained(traingate)
    assert traingate("run", "--build", "b", "--rerun-failed").returncode == 1
    assert trained(traingate) == ["=low", "crash"]

    shutil.move(traingate.folder / "results", traingate.folder / "moved")
    folder = traingate.folder / "moved/b" / suites["mixed"]["cases"][0]["folder"]
    (folder / "record.json").write_text('{"format": 1, "sta')
    assert traingate("report", "--results", "moved").returncode == 1
    again = json.loads((traingate.folder / "moved/b/summary.json").read_text())["suites"]
    assert [case["status"] for case in again[1]["cases"]] == ["lost", "crashed", "ok"]


@pytest.mark.ranks(4)
def test_parallel_cases_stay_within_the_rank_limit_with_all_their_ranks(traingate):
    traingate.write(
        "s.yaml",
        """
        matrix: {n: [1, 2, 3]}
        run:
          ranks: 3
          cwd: .
          command: [sh, -c, 'touch on.$$; sleep .3; echo alive=$(ls on.* | wc -l) size=$WORLD_SIZE; rm on.$$']
        checks: [{kind: bounds, metric: alive, max: 3}, {kind: bounds, metric: size, min: 3}]
        """,
    )
    assert traingate("run", "s.yaml", "--set", "max_ranks=5", "-c2").returncode == 0


def test_nothing_run_is_an_error_and_a_dry_run_leaves_no_build(traingate):
    traingate.write("s.yaml", "when: {tiers: weekly}\nrun: {command: ['true']}")
    assert traingate("run", "s.yaml", "-n", "--tier", "weekly").returncode == 0
    assert list(traingate.folder.glob("results/[!.]*")) == []
    assert traingate("run", "s.yaml").returncode == 1
    assert traingate.summary()["verdict"] == "error"


def test_plain_snakemake_in_an_init_folder_and_as_a_module(traingate):
    assert traingate("init", "a gate").returncode == 0
    assert "exists already" in traingate("init", "a gate").stderr
    folder = traingate.folder / "a gate"

    def snakemake(*arguments):
        return subprocess.run(["snakemake", "-c2", *arguments], cwd=folder, capture_output=True, text=True)

    traingate.write(
        "a gate/config/suites/mine.yaml", "vars: {program: 'true'}\nrun: {command: ['{{ program }}']}"
    )
    assert snakemake("--config", "suites=mine", "build=one").returncode == 0
    assert snakemake("--config", "suites=mine", "build=two", "set=program=no-such-program").returncode == 1
    (folder / "Snakefile").write_text(
        "from traingate import SNAKEFILE\n"
        "module gate:\n    snakefile: SNAKEFILE\n    config: {'suites': 'mine', 'build': 'three'}\n"
        "use rule * from gate as gate_*\n"
    )
    assert snakemake().returncode == 0
    verdicts = [
        json.loads((folder / f"results/{b}/summary.json").read_text())["verdict"]
        for b in ("one", "two", "three")
    ]
    assert verdicts == ["pass", "error", "pass"]
