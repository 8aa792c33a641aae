import os

import numpy as np
import pytest

from checking import case, check
from traingate.records.case_files import matching_files


@pytest.mark.parametrize(
    ("files", "count", "verdict"),
    [(0, None, "fail"), (2, None, "pass"), (0, 0, "pass"), (1, 0, "fail"), (1, 2, "fail"), (3, 2, "fail")],
)
def test_counts(tmp_path, files, count, verdict):
    for number in range(files):
        (tmp_path / f"{number}.json").write_text("{}")
    assert check("files", case(folder=tmp_path), glob="*.json", count=count).verdict == verdict


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('\ufeff{"a": {"b": 1, "c": 0}, "d": null}', "pass"),
        ('{"a": {"b": 2}, "d": null}', "fail"),
        ('{"a": {"b": true}, "d": null}', "fail"),
        ('{"a": {"b": 1}}', "fail"),
        ('{"a": {"b": 1}, "d": 0}', "fail"),
        ('{"a": 1, "d": null}', "fail"),
        ("[]", "fail"),
        ('{"a": ', "error"),
    ],
)
def test_content_of_every_file(tmp_path, text, verdict):
    (tmp_path / "1.json").write_text('{"a": {"b": 1}, "d": null}')
    (tmp_path / "2.json").write_text(text)
    assert (
        check("files", case(folder=tmp_path), glob="*.json", json={"a": {"b": 1}, "d": None}).verdict
        == verdict
    )


def test_a_file_left_outside_the_case_by_an_earlier_run_is_stale(tmp_path):
    (old := tmp_path / "old").write_text("1")
    (tmp_path / "case").mkdir()
    outside = case(folder=tmp_path / "case", cwd=tmp_path)
    assert check("files", outside, glob="old").verdict == "pass"
    os.utime(old, (1e9 - 0.5, 1e9 - 0.5))
    assert check("files", outside, glob="old").verdict == "error"
    os.utime(old, (1e9 - 1, 1e9 - 1))  # as a file system of whole seconds may show a new file
    assert check("files", outside, glob="old").verdict == "pass"
    os.utime(old, (1e9 - 3, 1e9 - 3))
    assert check("files", outside, glob="old").verdict == "error"
    assert check("files", case(folder=tmp_path), glob="old").verdict == "error"  # as after cp -p
    os.utime(old, (4e9 + 3, 4e9 + 3))
    assert check("files", outside, glob="old").verdict == "error"


def test_a_broken_link_is_no_file(tmp_path):
    (tmp_path / "link").symlink_to("gone")
    assert check("files", case(folder=tmp_path), glob="l*").verdict == "error"


def saved(folder, *values, name="w.{}.npz", **options):
    for rank, value in enumerate(values):
        path = folder / name.format(rank)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, kernel=np.ones(2), bias=np.array([value], float))
    return case(folder=folder, **{"ranks": len(values), **options})


@pytest.mark.parametrize(
    ("values", "ranks", "verdict"),
    [
        ((1, 1, 1), 3, "pass"),
        ((1, 1, 2), 3, "fail"),
        ((1, 2, 1), 3, "fail"),
        ((1, 1), 3, "error"),
        ((1, 1, 1), 2, "error"),
        ((1,), 1, "error"),
        ((), 2, "error"),
        ((np.nan, np.nan), 2, "fail"),
    ],
)
def test_identical_weights(tmp_path, values, ranks, verdict):
    outcome = check("identical", saved(tmp_path, *values, ranks=ranks), file="w.*.npz")
    assert outcome.verdict == verdict
    assert verdict != "fail" or "bias" in outcome.message


def test_a_second_file_of_one_rank_does_not_stand_for_another(tmp_path):
    evidence = saved(tmp_path, 1, ranks=2)
    saved(tmp_path, 1, name="w.0_best.npz")
    assert check("identical", evidence, file="w.{rank}.npz").verdict == "error"
    assert check("identical", evidence, file="w.{rank}*.npz").verdict == "error"


def test_a_link_to_another_ranks_file_is_not_a_second_file(tmp_path):
    evidence = saved(tmp_path, 1, ranks=2)
    (tmp_path / "w.1.npz").symlink_to("w.0.npz")
    assert check("identical", evidence, file="w.*.npz").verdict == "error"


@pytest.mark.parametrize(
    ("ours", "theirs", "options", "verdict"),
    [
        ((1, 1), (1,), {}, "pass"),
        ((1, 2), (1,), {}, "fail"),
        ((1,), (1, 2), {}, "fail"),
        ((1, 2), (1, 2), {}, "pass"),
        ((1, 2), (2, 1), {}, "fail"),
        ((1, 1.5), (1,), {"abs_tol": 0.5}, "pass"),
        ((1, 1.5), (1,), {"rel_tol": 0.5}, "pass"),
        ((2,), (1,), {"rel_tol": 0.5}, "fail"),
    ],
)
def test_weights_against_a_reference(tmp_path, ours, theirs, options, verdict):
    cases = saved(tmp_path / "a", *ours), saved(tmp_path / "b", *theirs)
    assert check("parity", *cases, file="w.{rank}.npz", **options).verdict == verdict


def test_weights_that_cannot_be_paired_are_an_error(tmp_path):
    def parity(name, ours, theirs, pattern):
        cases = (
            saved(tmp_path / name, *ours, ranks=3),
            saved(tmp_path / f"{name}_reference", *theirs, ranks=1),
        )
        return check("parity", *cases, file=pattern).verdict

    assert parity("a", (1, 1), (1,), "w.*.npz") == "error"
    assert parity("b", (1,), (1,), "w.{rank}.npz") == "error"
    assert parity("c", (1,), (1,), "w.*.npz") == "pass"


@pytest.mark.parametrize("key", ["before", "straight"])
def test_weights_across_a_resume(tmp_path, key):
    for stage, value in {"first": 1, "same": 1, "other": 2}.items():
        saved(tmp_path, value, name=stage + "/w.npz")
    evidence = case(stages={"first": [], "same": [], "other": []}, folder=tmp_path)
    verdicts = [
        check("resume", evidence, file="{stage}/w.npz", after=s, **{key: "first"}) for s in ("same", "other")
    ]
    assert [outcome.verdict for outcome in verdicts] == ["pass", "fail"]


def test_globs_go_deep_and_follow_the_named_stage(tmp_path):
    saved(tmp_path, 1, 1, name="a/deep/er/w.{}.npz")
    evidence = case(stages={"a": [], "b": []}, ranks={"a": 3, "b": 2}, folder=tmp_path)
    assert check("files", evidence, glob="{stage}/**/*.npz", stage="a", count=0).verdict == "fail"
    for pattern in ("a/**/w.*.npz", "a/**/w.{rank}.npz"):
        assert check("identical", evidence, file=pattern, stage="a").verdict == "error"


def test_files_pair_in_the_order_of_their_numbers(tmp_path):
    many, few = saved(tmp_path / "a", 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2), saved(tmp_path / "b", 0, 1, 2)
    assert check("parity", many, few, file="w.*.npz").verdict == "fail"


def test_a_case_with_an_unreadable_source_passes_no_check(tmp_path):
    assert check("files", case(folder=tmp_path, problems=["shared"]), glob="*", count=0).verdict == "error"


def test_a_rank_glob_counts_the_ranks_of_the_named_stage(tmp_path):
    saved(tmp_path / "x", 1, 1)
    saved(tmp_path / "y", 1, 1)
    cases = [case(stages={"a": [], "b": []}, ranks={"a": 3, "b": 2}, folder=tmp_path / name) for name in "xy"]
    assert check("parity", *cases, file="w.{rank}.npz", stage="a").verdict == "error"


@pytest.mark.parametrize(
    ("pattern", "name", "rank"),
    [
        ("w*{rank}.npz", "w_12.npz", 12),
        ("w1{rank}.npz", "w12.npz", 2),
        ("[ab]{rank}/?.{rank}", "a3/x.3", 3),
        ("[ab]{rank}/?.{rank}", "a3/x.4", None),
        ("w.{rank}.npz", "w.0_best.npz", None),
    ],
)
def test_the_rank_in_a_name(tmp_path, pattern, name, rank):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    assert matching_files(pattern, str(tmp_path), "main") == ([] if rank is None else [(name, rank)])


@pytest.mark.parametrize(
    ("glob", "written", "count", "verdict"),
    [
        ("w.{rank}.npz", 3, None, "pass"),
        ("w.{rank}.npz", 2, None, "fail"),
        ("w.{rank}.npz", 1, None, "fail"),
        ("w.{rank}.npz", 1, 1, "pass"),
        ("w.*.npz", 1, None, "pass"),
    ],
)
def test_a_glob_with_the_rank_expects_a_file_from_each(tmp_path, glob, written, count, verdict):
    evidence = saved(tmp_path, *[1] * written, ranks=3)
    assert check("files", evidence, glob=glob, count=count).verdict == verdict
