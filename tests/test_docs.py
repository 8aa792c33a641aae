"""The commands of the README and the tutorial, as written, in a copy of the project."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from rank_budget import limit
from traingate.audit.findings import CHOICES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def clone(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "mutants")
    folder = tmp_path / "with space" / "clone"
    for path in ROOT.iterdir():
        if path.name not in ("results", "archive") and not left_out(ROOT, [path.name]):
            folder.mkdir(parents=True, exist_ok=True)
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, folder / path.name, ignore=left_out)
            else:
                shutil.copy(path, folder, follow_symlinks=False)
    return folder


def lend_packages(venv):
    """An environment that sees this one's packages, but not traingate, so that pip needs no network."""
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "~lent.pth").write_text(sysconfig.get_path("purelib"))
    (venv / "bin/snakemake").write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m snakemake "$@"\n')
    (venv / "bin/snakemake").chmod(0o755)


def run_script(script, folder, env):
    """A line that ends in `# fails` must exit with 1, and any other with 0."""
    script = re.sub(r"^(.*?) +# fails.*$", r"\1 && exit 9 || [ $? = 1 ]", script, flags=re.MULTILINE)
    # pip reads a false value of this variable as "do not isolate".
    offline = {"PIP_NO_BUILD_ISOLATION": "false", "PIP_NO_INDEX": "1", "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        ["bash", "-exc", script], cwd=folder, env=env | offline, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert "Traceback" not in done.stderr
    return done.stdout


def summaries(results):
    found = [json.loads(path.read_text()) for path in results.glob("2*/summary.json")]
    return sorted(found, key=lambda summary: summary["started"])


@pytest.mark.ranks(6)
def test_the_readme(clone):
    lend_packages(clone / ".venv")
    (script,) = blocks(ROOT / "README.md", "sh")
    script = script.partition("\n")[2]  # The demo has a test of its own.
    output = run_script(
        script, clone, os.environ | {"PYTEST_ADDOPTS": "-n 0 -k test_zero_is_a_limit tests/checks"}
    )
    assert "1 passed" in output
    (quick,) = summaries(clone / "results")
    assert quick["verdict"] == "pass"
    cases = next(suite["cases"] for suite in quick["suites"] if suite["name"] == "io_buffers")
    assert sum(case["values"]["test_accuracy"] > 95 for case in cases) == len(cases) >= 12


@pytest.mark.torch
def test_the_demo_finds_what_the_readme_says(traingate, trainer_python):
    demo = ROOT / "examples/audit/train.py"
    done = traingate("audit", "--", trainer_python, demo, env={"GLOO_SOCKET_IFNAME": "lo"})
    finding = blocks(ROOT / "README.md", "text")[0].splitlines()[1].removeprefix("FAIL  ")
    assert done.returncode == 1 and finding in " ".join(done.stdout.split()), done.stdout


@pytest.mark.torch
def test_the_tutorial_leads_to_a_sharded_audit_a_test_and_a_weekly_job(traingate, trainer_python):
    assert traingate("init", "gate").returncode == 0
    folder = traingate.folder / "gate"
    shutil.copy(ROOT / "examples/audit/sharded.py", folder)
    for suite in folder.glob("config/suites/*.yaml"):
        suite.unlink()
    _install, _torch, faulty, _mended, test, weekly, *_ = blocks(ROOT / "docs/tutorial.md", "sh")
    path = os.pathsep.join([str(Path(trainer_python).parent), f"{sys.prefix}/bin", os.environ["PATH"]])
    env = {"PATH": path, "VIRTUAL_ENV": sys.prefix, "GLOO_SOCKET_IFNAME": "lo", "PYTEST_ADDOPTS": ""}
    output = run_script(faulty + test + weekly, folder, os.environ | env | limit())
    finding = blocks(ROOT / "docs/tutorial.md", "text")[0].partition(": rank 0")[0]
    assert finding in output and "1 passed in" in output
    assert [(one["tier"], one["verdict"]) for one in summaries(folder / "results")] == [
        ("quick", "fail"),
        ("weekly", "pass"),
    ]


@pytest.mark.slurm
@pytest.mark.ranks(4)
def test_the_tutorial(clone, slurm):
    lend_packages(clone.parent / "gate-env")
    install, *_, describe, damage, store, cluster = blocks(ROOT / "docs/tutorial.md", "sh")
    run_script(install + describe + damage + store, clone, os.environ | limit())
    output = run_script(
        f". ../gate-env/bin/activate\n{cluster}", clone.parent / "my-gate", os.environ | slurm | limit()
    )
    good, broken, mended, on_slurm = summaries(clone.parent / "my-gate/results")
    assert [build["verdict"] for build in (good, broken, mended, on_slurm)] == [
        "pass",
        "fail",
        "pass",
        "pass",
    ]
    (failure,) = [check for check in broken["suites"][0]["checks"] if check["verdict"] != "pass"]
    assert (failure["params"], failure["first_step"], failure["news"]) == (
        {"batch": 16, "procs": 3},
        1,
        "new",
    )
    assert on_slurm["site"] == "cluster"
    assert "--profile slurm --rerun-failed" in output
    assert all(case["nodes"][0] in ("n1", "n2") for case in on_slurm["suites"][0]["cases"])


@pytest.mark.parametrize("page", ["README.md", "docs/suites.md", "docs/audit.md", "docs/battery.md"])
def test_the_sample_suite_is_valid(traingate, page):
    traingate.write("s.yaml", blocks(ROOT / page, "yaml")[0])
    assert traingate("plan", "s.yaml").returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_generated_pages_are_fresh_and_explain_every_key():
    # In a process of its own, since other tests register plugins in this one.
    code = "import json, runpy; print(json.dumps(runpy.run_path('docs/generate.py')['pages']()))"
    pages = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT))
    stale = [name for name, text in pages.items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "run docs/generate.py"
    assert re.findall(r"^\| `\w+` \|[^|]*\|  \|$", pages["keys.md"], re.MULTILINE) == []


def test_the_manual_names_every_choice_of_an_audit():
    assert [
        choice for choice in CHOICES if f"| `{choice}` |" not in (ROOT / "docs/audit.md").read_text()
    ] == []


def test_the_manuals_plugin_works_from_an_entry_point_and_its_tables_load(traingate):
    page = ROOT / "docs/extending.md"
    plugin, *_, loading = blocks(page, "python")
    traingate.write("site/ours.py", plugin)
    traingate.write("site/ours-1.dist-info/METADATA", "Name: ours\nVersion: 1\n")
    traingate.write("site/ours-1.dist-info/entry_points.txt", "[traingate.plugins]\nours = ours\n")
    run = "matrix: {last: [1, 2]}\nrun: {command: [printf, 'step=1 loss=2\\nstep=2 loss={{ last }}\\n']}\n"
    traingate.write("s.yaml", run + blocks(page, "yaml")[1])
    assert traingate("run", "s.yaml", env={"PYTHONPATH": str(traingate.folder / "site")}).returncode == 1
    assert [check["verdict"] for check in traingate.summary()["suites"][0]["checks"]] == ["pass", "fail"]
    assert "loss fell by 0" in subprocess.check_output(
        [sys.executable, "-c", loading], cwd=traingate.folder, text=True
    )
