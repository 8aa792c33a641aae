"""Damages passing builds in one way each, judges them again, and prints any that still pass.

usage: python benchmarks/damaged_builds.py [COUNT [SEED]]

The damages are those of tests/damage.py. Only those that the suite depends on are counted.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from damage import Builds

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        counts, passed = Builds(Path(folder)).run(*map(int, sys.argv[1:] or [10_000]))
    for trial in passed:
        print(trial)
    print(", ".join(f"{kind} {count}" for kind, count in counts.most_common()))
    print(f"{counts.total()} damaged builds, {len(passed)} false passes")
    sys.exit(bool(passed))
