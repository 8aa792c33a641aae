"""examples/lbann in its place in a checkout of LBANN, with stand-ins for the executable and scripts."""

import getpass
import shutil

import pytest

LBANN = """\
#!/bin/sh
[ "$RANK" = 0 ] || exit 0
case "$*" in *distributed_io*) accuracy=$DISTRIBUTED ;; *) accuracy=98.5 ;; esac
echo "Model 0 test categorical accuracy : $accuracy%"
"""
HEADER = (
    "Model_name, training_run_time, training_mean, training_max, training_min, training_stdev, test_accuracy"
)
WEEKLY = "--tier", "weekly"


@pytest.fixture
def checkout(traingate, examples):
    root = traingate.folder
    traingate.folder = shutil.copytree(examples / "lbann", root / "bamboo/traingate")
    for cluster, compiler in ("catalyst", "gcc7"), ("surface", "gcc4"), ("ray", "gcc4"):
        for kind in "rel", "debug":
            executable = f"../compiler_tests/builds/{cluster}_{compiler}_{kind}/build/model_zoo/lbann"
            traingate.write(executable, LBANN).chmod(0o755)
        table = f"../integration_tests/expected_values/{cluster}/{compiler}/expected_performance.csv"
        traingate.write(table, f"{HEADER}\ncache_alexnet, 1, 1, 1, 1, 1, 1\nfull_alexnet, 1, 1, 1, 1, 1, 1\n")
    for model in "cache_alexnet", "full_alexnet":
        traingate.write(f"../integration_tests/{model}.sh", '#!/bin/sh\ncat "$LOG"\n').chmod(0o755)
    return root


def running(cases):
    return [case for case in cases if not case["skipped"]]


def test_the_weekly_plan(checkout, planned):
    suites = planned(*WEEKLY, "--site", "catalyst")
    cases = running(suites["io_buffers"])
    assert (len(cases), sum(case["ranks"] for case in cases)) == (72, 882)
    line = cases[-1]["launch"][0]
    assert line[0] == "srun"
    assert {"--nodes=2", "--ntasks=36", "--mpibind=off", "--mini_batch_size=50", "--procs_per_model=6"} <= {
        *line
    }
    assert all("clang4_rel" in case["reason"] for case in suites["io_buffers"] if case["skipped"])
    assert [case["params"]["model"] for case in running(suites["performance"])] == ["cache_alexnet"]
    assert all("gcc7_debug" in case["command"][0] for case in running(suites["smoke"]))


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        (["--site", "catalyst", "--set", "full=yes", *WEEKLY], (72, 2, 2)),
        (["--site", "surface", "--set", "full=yes", *WEEKLY], (0, 1, 2)),
        (["--site", "ray", *WEEKLY], (72, 0, 1)),
        (["--site", "catalyst", "--tier", "debug"], (0, 0, 2)),
    ],
)
def test_what_runs_where(checkout, planned, arguments, counts):
    suites = planned(*arguments)
    assert tuple(len(running(suites[name])) for name in ("io_buffers", "performance", "smoke")) == counts


def test_an_unknown_cluster_is_rejected(checkout, traingate):
    done = traingate("plan", "performance", *WEEKLY, "--site", "quartz")
    assert done.returncode == 2
    assert "unknown site 'quartz'" in done.stderr


def run(traingate, suite, *arguments, **env):
    here = "--site", "catalyst", "--archive-dir", "archive"
    done = traingate("run", suite, *WEEKLY, *here, *arguments, env=env)
    assert done.returncode in (0, 1), done.stderr
    return done


ONE_PAIR = "--set=run.launcher=local", "--set=mini_batch_size=300", "--set=procs_per_model=1"


def test_a_missed_tolerance_is_archived_but_only_for_the_named_user(checkout, traingate):
    bamboo = {"bamboo_planKey": "LBANN-WD", "bamboo_buildNumber": "7", "DISTRIBUTED": "90.25"}
    export = traingate.folder / "archive/LBANN-WD/catalyst/gcc7/io_buffers.txt"
    assert "lbannusr" in run(traingate, "io_buffers", *ONE_PAIR, **bamboo).stdout
    assert not export.exists()

    settings = traingate.folder / "config/config.yaml"
    settings.write_text(settings.read_text().replace("[lbannusr]", f"[{getpass.getuser()}]"))
    run(traingate, "io_buffers", *ONE_PAIR, **bamboo)
    assert traingate.summary()["verdict"] == "fail"
    assert export.read_text() == "7, 98.500000, 90.250000\n"


@pytest.mark.parametrize(
    ("log", "table", "verdicts"),
    [
        ("old_lenet_mnist_readme", "catalyst_gcc7", ["pass"] * 6),
        ("new_adam_mnist", "lassen_gcc7", ["pass"] * 5 + ["fail"]),  # 98.23 against 98.30
        ("old_fmow_resnet50_1gpu_interleaved", "catalyst_gcc7", ["error"] * 6),  # cut off
    ],
)
def test_real_logs_against_lbanns_own_tables(checkout, traingate, real_logs, log, table, verdicts):
    ours = checkout / "bamboo/integration_tests/expected_values/catalyst/gcc7/expected_performance.csv"
    ours.unlink()
    ours.symlink_to(real_logs / f"lbann_expected/{table}_expected_performance.csv")
    traingate.write("../integration_tests/lenet_mnist.sh", '#!/bin/sh\ncat "$LOG"\n').chmod(0o755)
    one_process = "--set=model=lenet_mnist", "--set=run.ranks=1", "--set=run.nodes=1"
    run(traingate, "performance", *one_process, LOG=str(real_logs / f"lbann/{log}.log"))
    checks = traingate.summary()["suites"][0]["checks"]
    assert [check["verdict"] for check in checks if check["verdict"] != "skip"] == verdicts


def test_real_logs_of_two_optimizers_agree(checkout, traingate, real_logs):
    replay = (
        '#!/bin/sh\ncd "$LOGS"; case "$*" in *distributed_io*) cat new_adam* ;; *) cat new_kfac* ;; esac\n'
    )
    traingate.write("../compiler_tests/builds/catalyst_gcc7_rel/build/model_zoo/lbann", replay)
    assert run(traingate, "io_buffers", *ONE_PAIR, LOGS=str(real_logs / "lbann")).returncode == 0
