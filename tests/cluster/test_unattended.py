"""What CI and cron see of a build."""

import json
import subprocess
from pathlib import Path

import pytest

from traingate import SNAKEFILE
from traingate.commands import main


def test_the_terminal_has_a_line_for_each_case_and_the_verdict_last(site):
    site.suite("a", "b")
    (site.folder / "trainer.sh").write_text('echo loss=1; [ "$2" = a ]')
    lines = site.run(status=1).splitlines()
    assert sorted(line[6:].partition(" (")[0] for line in lines[1:3]) == [
        "crashed s case=b",
        "ok      s case=a",
    ]
    assert lines[-1].startswith("Report: ")
    assert not any("rule" in line.lower().split() for line in lines)


def test_a_failed_start_never_leaves_the_last_green_result(site):
    site.suite("a")
    site.run("--build", "green")
    for start, status, words in [
        (lambda: site.start("--tier", "wekly"), 2, "wekly"),
        (lambda: site.start("--no-such-flag"), 2, "unknown flag --no-such-flag"),
        (lambda: site.start_plain("-c1", "--config", "site=nowhere"), 2, "nowhere"),
    ]:
        assert words in site.end(start(), status)
        site.assert_red(words)
    assert site.summary("green")["verdict"] == "pass"


@pytest.mark.parametrize("flags", [["--touch"], ["--until", "train"]])
def test_a_call_that_skips_the_gate_does_not_pass(site, flags):
    site.suite("a")
    assert site.start(*flags).wait(200) in (1, 2)
    assert site.summary()["verdict"] == "error"


def test_looking_makes_no_build(site):
    site.suite("a")
    assert "dry-run" in site.run("-np")
    site.run("-n", "--tier", "wekly", status=2)
    graph = site.run("--dag")
    assert "suite: s" in graph and "case: a-" in graph
    assert not site.results.exists()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("--results-dir=x", "--results"), ("--deadlin", "--deadline"), ("--dry-rum", "--dry-run")],
)
def test_an_unknown_flag_makes_no_build_and_the_nearest_is_named(site, monkeypatch, capsys, typed, meant):
    monkeypatch.chdir(site.folder)
    site.suite("a")
    assert main(["run", "-c2", typed]) == 2
    assert f"did you mean '{meant}'" in capsys.readouterr().err
    assert not site.results.exists()


def test_two_builds_at_once_on_an_archive_with_a_damaged_file(site):
    site.suite("slow")
    site.let_slow_cases_end()
    site.run("--build", "old")
    (damaged,) = (path for path in (site.folder / "archive").rglob("*old*") if path.is_file())
    damaged.write_bytes(damaged.read_bytes()[:50])
    (site.folder / "go").unlink()
    builds = [site.start("--build", name, "--results", f"results/{name}") for name in ("one", "two")]
    site.wait_until_training("slow", times=3)
    site.let_slow_cases_end()
    for name, process in zip(("one", "two"), builds, strict=True):
        assert damaged.name in site.end(process, 0)
        assert site.summary(f"{name}/latest")["not_archived"] == ""
        assert any(path.is_file() for path in (site.folder / "archive").rglob(f"*{name}*"))
    assert site.processes() == []


def test_a_ci_rerun_trains_again_and_only_a_new_verdict_is_sent(site):
    site.suite("a")
    site.env |= {"bamboo_buildNumber": "8", "bamboo_buildResultKey": "ML-GATE-JOB1-8"}
    settings = {"keep_builds": 2, "notify": ["sh", "-c", "cat >>sent; echo END >>sent; exit 3"]}
    (site.folder / "config/config.yaml").write_text(json.dumps(settings))
    trainer = (site.folder / "trainer.sh").read_text()
    (site.folder / "trainer.sh").write_text(trainer.replace("loss=1", "loss=3"))
    site.run(status=1)
    site.run(status=1)
    (site.folder / "trainer.sh").write_text(trainer)
    assert "`notify` failed" in site.run()
    assert len(site.starts("a")) == 3
    failed, passed, _ = (site.folder / "sent").read_text().lower().split("end\n")
    assert "failed" in failed and "passed" in passed
    assert len(list(site.results.glob("ML-GATE-JOB1-8-*"))) == 2


def test_serial_and_exclusive_cases_run_alone(site):
    site.suite("a", "b", name="serial", serial=True)
    site.suite("c", "d", name="exclusive", exclusive=True)
    (site.folder / "trainer.sh").write_text('mkdir "$1/busy" && sleep 0.3 && rmdir "$1/busy" && echo loss=1')
    site.run("-c4")


def test_the_workflow_runs_as_a_module(site):
    site.suite("a")
    Path(site.folder, "Snakefile").write_text(
        f"module gate:\n    snakefile: {SNAKEFILE!r}\n    config: config\n"
        "use rule * from gate as gate_*\n"
        "onstart:\n    gate.on_start(gate.call, workflow)\n"
        "onerror:\n    gate.call.salvage()\n"
    )
    assert "[1/1] ok" in site.end(site.start("-c1", "gate_all", program=("-m", "snakemake")), 0)
    assert site.summary()["verdict"] == "pass"


@pytest.fixture
def small_disk(site):
    site.results.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", site.results]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not allowed")
    yield site
    subprocess.run(["umount", "--lazy", site.results], check=True)


def test_a_full_disk(small_disk):
    site = small_disk
    site.suite("a")
    site.run()
    (site.folder / "trainer.sh").write_text("echo loss=1; cat /dev/zero >checkpoint; exit 0")
    site.run(status=1)
    site.assert_red("is full")
    assert site.statuses() == {"a": "lost"}
    assert site.processes() == []

    subprocess.run(["sh", "-c", "cat /dev/zero >filler"], cwd=site.results, capture_output=True)
    assert "No space left" in site.run(status=2)
    assert not (site.results / "latest").exists()
