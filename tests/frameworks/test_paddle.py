import pytest

SUITE = "paddle", "paddle/collective.yaml"


@pytest.mark.frameworks
def test_every_mode_follows_the_local_run(frameworks):
    (suite,) = frameworks.run(*SUITE, verdict="pass")["suites"]
    assert [check["verdict"] for check in suite["checks"]] == ["pass"] * 16


@pytest.mark.frameworks
def test_trainers_that_read_the_same_rows_fail(frameworks, checks):
    few = "--only", "merge=1", "--only", "recompute=false", "--only", "shard_reader=false"
    summary = frameworks.run(*SUITE, "--set", "script=with_bug.py", *few, verdict="fail")
    assert checks(summary, "fail")["parity_loss"]["first_step"] == 1


def test_modes_that_need_or_exclude_one_another(traingate, planned):
    traingate.write(
        "modes.yaml",
        """
        vars: {gpus: 0}
        matrix: {sync: [true, false], dc_asgd: [false, true], reduce: [false, true], compress: [false, true]}
        exclude: [{dc_asgd: true, sync: true}, {compress: true, reduce: true}]
        skip: [{where: "{{ compress and not gpus }}", reason: compression needs GPUs}]
        run: {command: ["true"]}
        """,
    )
    reasons = [case["reason"] for case in planned("modes.yaml")["modes"]]
    assert sorted(reasons) == [""] * 6 + ["compression needs GPUs"] * 3
