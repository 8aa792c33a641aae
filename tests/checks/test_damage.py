from damage import Builds


def test_no_damaged_build_passes(tmp_path):
    counts, passed = Builds(tmp_path).run(150)
    assert passed == []
    assert set(counts) >= {"cut", "drop", "nan", "stale", "unreadable", "killed", "refuted", "unjudged"}
