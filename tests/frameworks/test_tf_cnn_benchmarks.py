import os

import pytest

SUITE = "tf_cnn_benchmarks/benchmark.yaml"


@pytest.fixture
def on_cluster(examples):
    return examples / SUITE, "--site", "gpu_cluster", "--set", "benchmarks=/benchmarks"


def test_the_planned_command(planned, on_cluster):
    settings = "--set", "fp16=n", "--set", "data_folders=2", "--set", "repeats=3"
    cases = planned(*on_cluster, *settings, "--", "--xla")["benchmark"]
    assert [case["ranks"] for case in cases] == [16] * 3
    line = " ".join(cases[0]["launch"][-1])
    for words in [
        "mpirun -np 16",
        "--host gpu1.example:8,gpu2.example:8 ",
        "-x PATH -x LD_LIBRARY_PATH -x NCCL_DEBUG",
        "--mca pml ob1 --mca btl ^openib numactl --localalloc",
        "--use_fp16=false",
        "--data_dir=/mnt/storage1/imagenet/tfrecords --data_dir=/mnt/storage2/imagenet/tfrecords --variable",
    ]:
        assert words in line
    assert line.endswith(" --xla")


@pytest.mark.parametrize(("flush", "planned_hooks"), [("yes", True), ("0", False)])
def test_caches_are_flushed_on_request(traingate, on_cluster, flush, planned_hooks):
    done = traingate("plan", *on_cluster, "--commands", "--set", "max_ranks=16", "--set", f"flush={flush}")
    assert done.returncode == 0, done.stderr
    assert ("isi_flush" in done.stdout) == ("drop_caches" in done.stdout) == planned_hooks


def test_too_few_hosts_are_refused(traingate, on_cluster):
    done = traingate("plan", *on_cluster, "--set", "num_hosts=4")
    assert done.returncode == 2
    assert "lists only 3" in done.stderr


@pytest.mark.parametrize(
    ("log", "mode", "failed"),
    [
        ("lambda_inception3_forward_only", "forward_only", {}),
        (
            "lambda_alexnet_fp16_nan",
            "train",
            {"bounds_total_loss": "fail", "bounds_total_images_sec": "error"},
        ),
        ("orion_train_and_eval", "train", {"bounds_total_images_sec": "error"}),
    ],
)
def test_real_logs(traingate, examples, real_logs, log, mode, failed):
    replay = f"print(open({str(real_logs / 'tf_cnn_benchmarks' / log)!r} + '.log').read())"
    traingate.write("scripts/tf_cnn_benchmarks/tf_cnn_benchmarks.py", replay)
    settings = f"benchmarks={traingate.folder}", "mpi=no", "run.conda=null", f"mode={mode}"
    done = traingate("run", examples / SUITE, "--site", "cpu", *(f"--set={each}" for each in settings))
    assert done.returncode == bool(failed), done.stdout
    checks = traingate.summary()["suites"][0]["checks"]
    assert {c["name"]: c["verdict"] for c in checks if c["verdict"] in ("fail", "error")} == failed


@pytest.fixture
def benchmark(frameworks):
    if not (checkout := os.environ.get("TRAINGATE_TF_BENCHMARKS")):
        pytest.skip("set TRAINGATE_TF_BENCHMARKS to a checkout of github.com/tensorflow/benchmarks")
    here = "--site", "cpu", "--set", f"benchmarks={os.path.abspath(checkout)}"
    return lambda *more, verdict: frameworks.run("horovod", SUITE, *here, *more, verdict=verdict)


@pytest.mark.frameworks
def test_horovod_trains_and_its_model_is_evaluated(benchmark, checks):
    trained = benchmark(verdict="pass")
    evaluated = benchmark("--set", "mode=eval", "--set", f"trained={trained['build']}", verdict="pass")
    assert "bounds_accuracy_1" in checks(evaluated, "pass")


@pytest.mark.frameworks
def test_forward_only_without_mpi(benchmark, checks):
    summary = benchmark("--set", "mode=forward_only", "--set", "mpi=no", verdict="pass")
    assert checks(summary, "pass").keys() == {"bounds_total_images_sec"}


@pytest.mark.frameworks
def test_a_diverging_run_fails_though_it_is_fast(benchmark, checks):
    summary = benchmark("--", "--init_learning_rate=1e30", verdict="fail")
    assert checks(summary, "fail").keys() == {"bounds_total_loss"}
