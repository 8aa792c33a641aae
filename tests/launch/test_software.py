"""Modules, conda environments, containers and torchrun, each where it is installed."""

import os
from pathlib import Path

import pytest

from launch_support import explained, hook, make_job, output_of, run, sh
from traingate.workflow.prepare import prepare

THROUGH_A_LAUNCHER = {"kind": "prefix", "program": ["env"]}


@pytest.fixture
def modules(tmp_path):
    if not Path(os.environ.get("MODULESHOME", "/usr/share/modules"), "init", "bash").exists():
        pytest.skip("needs environment modules")
    (tmp_path / "modules" / "tool").mkdir(parents=True)
    (tmp_path / "modules" / "tool" / "1.0").write_text(
        f"#%Module\nprepend-path PATH {tmp_path}\nsetenv TOOL 1.0\n"
    )
    (tmp_path / "tool").write_text('#!/bin/sh\necho "$TOOL" "$@"\n')
    (tmp_path / "tool").chmod(0o755)
    return {"MODULEPATH": str(tmp_path / "modules")}


@pytest.mark.parametrize(
    "keys", [{}, {"inherit": ["PATH"]}, {"inherit": ["PATH"], "launcher": THROUGH_A_LAUNCHER}]
)
def test_a_module_gives_the_command_and_the_hooks(case, modules, keys):
    job = make_job(case, ["tool", "--", "a  $b"], modules=["tool/1.0"], before=[hook(["tool"])], **keys)
    assert run(job, env=modules)["status"] == "ok", explained(job)
    assert output_of(job) == ["1.0 -- a  $b"]


def test_a_module_system_whose_profile_does_nothing_inside_a_job(case, modules, tmp_path):
    """As OpenHPC's does."""
    (tmp_path / "init").mkdir()
    real = Path(os.environ.get("MODULESHOME", "/usr/share/modules"), "init", "bash")
    (tmp_path / "init/bash").write_text(f'[ -n "$SLURM_NODELIST" ] && return\nexport OURS=1; . {real}\n')
    job = make_job(case, sh("tool $OURS"), modules=["tool/1.0"], inherit=["PATH", "SLURM_NODELIST"])
    run(job, env={**modules, "MODULESHOME": str(tmp_path), "SLURM_NODELIST": "n1"})
    assert output_of(job) == ["1.0 1"]


def test_an_unknown_module_is_a_crash(case, modules):
    job = make_job(case, ["true"], modules=["tool/2.0"])
    assert run(job, env=modules)["status"] == "crashed"
    assert "could not load the modules: tool/2.0" in output_of(job)[0]


def test_a_conda_folder_is_activated_once(case, tmp_path):
    prefix = tmp_path / "my env"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "etc/conda/activate.d").mkdir(parents=True)
    (prefix / "etc/conda/activate.d/a.sh").write_text("export FLAGS=x$FLAGS; set -- other words")
    script = sh('echo "$FLAGS,${PATH%%:*},$CONDA_PREFIX"')
    job = make_job(case, script, conda=str(prefix), launcher=THROUGH_A_LAUNCHER)
    run(job)
    assert output_of(job) == [f"x,{prefix}/bin,{prefix}"]


def built(name, conda_file, folder):
    preparation = {"name": name, "folder": str(folder), "command": [], "timeout": 1800}
    assert prepare({**preparation, "conda_file": str(conda_file)}), Path(f"{folder}.log").read_text()
    return str(folder)


@pytest.mark.frameworks
def test_a_real_conda_environment(case, tmp_path):
    (tmp_path / "small.yaml").write_text("channels: [conda-forge]\ndependencies: [jq]\n")
    prefix = built("small", tmp_path / "small.yaml", tmp_path / "small")
    job = make_job(case, sh("command -v jq; jq -n env.RANK"), conda=prefix, needs={"small": prefix})
    run(job)
    assert output_of(job) == [f'{prefix}/bin/jq\n"0"']


def test_apptainer(case, image):
    (image / "marker").write_text("inside")
    container = {"image": str(image), "mounts": ["/usr"], "options": ["--userns"]}
    job = make_job(
        case, sh("echo $(cat /marker) $RANK $A > said$RANK"), ranks=2, env={"A": "a"}, container=container
    )
    assert run(job)["status"] == "ok", explained(job)
    assert [(case / "work" / f"said{rank}").read_text() for rank in (0, 1)] == [
        "inside 0 a\n",
        "inside 1 a\n",
    ]


ALL_REDUCE = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
print("result", dist.get_rank(), os.environ["LOCAL_RANK"], int(total), os.environ["MASTER_ADDR"])
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    """TRAINGATE_TEST_PYTORCH names an environment that is already built."""
    conda_file = Path(__file__).parents[2] / "envs" / "pytorch.yaml"
    prefix = os.environ.get("TRAINGATE_TEST_PYTORCH")
    prefix = prefix or built("pytorch", conda_file, tmp_path_factory.mktemp("envs") / "pytorch")
    return {"conda": prefix, "launcher": "torchrun", "env": {"GLOO_SOCKET_IFNAME": "lo"}}


def results(job):
    return [output.partition("result ")[2].splitlines()[0] for output in output_of(job)]


@pytest.mark.frameworks
def test_torchrun(case, torch):
    job = make_job(case, ["python", "-c", ALL_REDUCE], ranks=2, nodes=2, **torch)
    assert run(job)["status"] == "ok", explained(job)
    assert results(job) == ["0 0 2 127.0.0.1", "1 1 2 127.0.0.1"]


@pytest.mark.frameworks
def test_a_crash_under_torchrun_names_its_rank(case, torch):
    job = make_job(case, sh("[ $RANK = 1 ] && exit 3; sleep 300"), ranks=2, **torch)
    assert run(job)["reason"] == "rank 1 exited with status 3"


@pytest.mark.frameworks
@pytest.mark.slurm
@pytest.mark.parametrize("tasks", ["--ntasks=3", "--ntasks-per-node=2"])
@pytest.mark.ranks(4)
def test_torchrun_spans_nodes(case, torch, slurm, tasks):
    job = make_job(case, ["python", "-c", ALL_REDUCE], ranks=3, nodes=2, **torch)
    record = run(job, env=slurm, before=["salloc", "--nodes=2", tasks])
    assert (record["status"], record["nodes"]) == ("ok", ["n1", "n2"]), explained(job)
    assert results(job) == ["0 0 3 127.0.0.1", "1 1 3 127.0.0.1", "2 0 3 127.0.0.1"]
