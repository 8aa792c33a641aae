"""Whole builds under LSF's stand-in, real Grid Engine, a plugin, and an executor that we refuse."""

import json
import os
import shutil

import pytest

from traingate.records.assets import workflow_root

PLUGINS = workflow_root() / "examples/plugins"


def test_grid_engine_through_the_profile_of_a_new_folder(site, gridengine):
    site.env |= gridengine
    site.init()
    site.suite("a", "b", ranks=2, nodes=2)
    site.end(site.start_command(["snakemake", "--profile", "gridengine"]), 0)
    assert [record["job"][:15] for record in site.records()] == ["Grid Engine job"] * 2


def test_lsf_runs_what_the_rule_says_with_mpirun_and_jsrun_and_the_users_own_rules(site, lsf):
    site.env |= lsf
    launcher = site.folder / "launcher"
    launcher.write_text(
        '#!/bin/bash\n[ "$1" = --version ] && exit\necho "$@" >>"$0.said"\nshift $(($# - 6))\n'
        'for rank in 0 1; do OMPI_COMM_WORLD_RANK=$rank "$@" & done; wait'
    )
    launcher.chmod(0o755)
    for kind in ("mpirun", "jsrun"):
        site.suite(kind, name=kind, ranks=2, nodes=2, launcher={"kind": kind, "program": [str(launcher)]})
    shutil.copytree(workflow_root() / "rules", site.folder / "rules")
    rule = site.folder / "rules/train.smk"
    rule.write_text(rule.read_text().replace('"exec ', '"echo $LSB_JOBID >>edited; exec '))
    own = 'rule own:\n    output: "own"\n    threads: 2\n    shell: "echo $LSB_MCPU_HOSTS >{output}"\n'
    (site.folder / "Snakefile").write_text(f"{(workflow_root() / 'Snakefile').read_text()}\n{own}")
    (site.folder / "lsf").symlink_to(workflow_root() / "lsf")
    site.end(site.start_command(["snakemake", "all", "own", "--profile", "lsf"]), 0)
    jsrun, mpirun = sorted((site.folder / "launcher.said").read_text().splitlines())
    assert jsrun.startswith("--nrs 2 --rs_per_host 1 --tasks_per_rs 1 ")
    assert " --host h1:1,h2:1 " in mpirun
    assert len((site.folder / "edited").read_text().split()) == 2
    assert (site.folder / "own").read_text() == "h1 2\n"


def test_a_scheduler_and_a_launcher_from_plugins_work_inside_a_job(site):
    """The example submits to `flux`, for which a script stands in."""
    flux = site.folder / "bin/flux"
    flux.parent.mkdir()
    flux.write_text(
        '#!/bin/bash\ncase $1 in\nbatch) script=$(cat); FLUX_ENCLOSING_ID=$$ bash -c "$script"; echo $$ ;;\n'
        'run) shift 4; for rank in 0 1; do FLUX_TASK_RANK=$rank "$@" & done; wait ;;\nesac'
    )
    flux.chmod(0o755)
    site.env["PATH"] = f"{flux.parent}:{site.env['PATH']}"
    broken = site.folder / "broken.py"
    broken.write_text(
        "import numpy\nfrom traingate import Launcher\nclass Broken(Launcher):\n  name = 'broken'\n"
        "  def command(self, placement):\n    return 1 / 0"
    )
    plugins = [str(PLUGINS / "flux_scheduler.py"), str(PLUGINS / "flux_launcher.py"), str(broken)]
    (site.folder / "config/config.yaml").write_text(json.dumps({"plugins": plugins}))
    site.suite("good", ranks=2, launcher="flux")
    site.suite("bad", name="bad", launcher="broken")
    site.run("--executor", "traingate", "--traingate-scheduler", "flux", "-j2", status=1)
    assert site.statuses() == {"good": "ok", "bad": "crashed"}
    assert len(site.starts("good")) == 2
    assert all(record["job"].startswith("flux job ") for record in site.records())
    site.assert_red("broken.py:6: ZeroDivisionError")


def test_a_scheduler_that_is_not_installed_is_refused_at_once(site):
    site.suite("a")
    site.env["PATH"] = os.defpath
    if shutil.which("bsub", path=os.defpath):
        pytest.skip("LSF is installed")
    assert "traingate: LSF is not installed here: bsub is not on PATH\n" in site.run(
        "--profile", "lsf", status=2
    )
    site.assert_red("bsub is not on PATH")


def test_any_other_executor_is_refused_at_once(site):
    site.suite("a")
    package = site.folder / "plugin/snakemake_executor_plugin_other"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        "import snakemake_executor_plugin_traingate as ours\ncommon_settings = ours.common_settings\n"
        "class Executor(ours.Executor):\n  def __post_init__(self): pass"
    )
    site.env["PYTHONPATH"] = str(package.parent)
    assert "write `executor: traingate`" in site.end(site.start_plain("--executor", "other", "-j1"), 2)
    site.assert_red("the executor other cannot")
    assert site.starts("a") == []
