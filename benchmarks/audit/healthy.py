"""Audits healthy trainers over seeds, 2 and 3 ranks, float32 and bfloat16. None may raise an alarm.

usage: python benchmarks/audit/healthy.py [COUNT [sharded]]

Sharded trainers run on 2 and 4 ranks.
"""

import sys
from itertools import cycle, islice

from auditing import ROOT, audit, first_alarm, trainer_python

# Their number is odd, so that each meets both precisions and both counts of ranks in turn.
STYLES = [
    "tagger.py evaluates spare",
    "tagger.py fsdp checkpoint",
    "gan.py",
    "tagger.py by_hand two padded",
    "tagger.py zero in_order",
    "tagger.py no_loader constant",
    "tagger.py tensor",
    "tagger.py stream clip_by_hand",
    "tagger.py batch_norm prefetch",
    "tagger.py noise padded",
    "tagger.py checkpoint reentrant",
]
SHARDED = [
    "tensor",
    "pipeline own_seeds",
    "experts",
    "fsdp1",
    "flat",
    "context",
    "interleaved layers=8",
    "tensor own_seeds sgd",
    "experts upcycled seldom_clips",
    "fsdp1 original",
    "zero_bubble layers=8",
]

if __name__ == "__main__":
    count, python, alarms, compared = int(sys.argv[1]) if sys.argv[1:] else 50, trainer_python(), 0, 0
    styles, more = ([f"sharded.py {words}" for words in SHARDED], 2) if sys.argv[2:] else (STYLES, 1)
    for seed, style in enumerate(islice(cycle(styles), count)):
        script, *words = [*style.split(), f"seed={seed}", *["bf16"] * (seed % 2)]
        ranks = 2 + seed // 2 % 2 * more
        suite = audit([python, ROOT / "tests/probed/trainers" / script, *words], ranks)
        alarms += suite["verdict"] != "pass"
        compared += any(check["name"] == "audit reference" for check in suite["checks"])
        print(suite["verdict"], ranks, script, *words, first_alarm(suite), *suite["not_covered"], flush=True)
    print(f"{alarms} alarms in {count} audits; {compared} of them could be compared with one process")
    sys.exit(alarms > 0)
