"""How the cost of comparing two layouts grows with the model, and with the ranks.

usage: TRAINER_PYTHON benchmarks/audit/sharded_cost.py probe    what sampling three updates adds
       python benchmarks/audit/sharded_cost.py judge            matching built samples of 1,024 ranks
"""

import base64
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
LAYERS, UPDATES = 12, 3


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def probe(millions):
    import torch

    from traingate_probe.sharded.sampling import Samples, inventory

    torch.set_num_threads(1)
    width = int((millions * 1e6 / LAYERS / 4) ** 0.5)
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4 * LAYERS)))
    held = list(model.parameters())
    for weight in held:
        weight.grad = torch.randn_like(weight)
    memory, began, samples = megabytes(), time.process_time(), Samples(1)
    records = [inventory([model]), samples.discover(held, [model])]
    records += [samples.before_step(held) | samples.after_step() for _ in range(UPDATES)]
    share = len(json.dumps(records)) / (4e6 * millions)
    seconds, memory = time.process_time() - began, megabytes() - memory
    print(f"{millions} million: {seconds:.1f} s, {memory:.0f} MB more, and {share:.2%} of the weights' size")


def judge(stages=16, shards=8, replicas=8, tensors=48, each=32):
    """Every stage numbers its tensors from 0. The second layout has one rank for each stage."""
    import numpy as np

    from traingate.audit.fingerprints import errors
    from traingate.audit.sharded.matching import Matching
    from traingate.audit.sharded.samples import SampledRun

    chance = np.random.default_rng(0)
    addresses = chance.integers(-(2**62), 2**62, (stages, tensors, shards, each))
    values = chance.normal(size=(stages, tensors, shards, 17 + each)).astype("<f4")
    values[..., 0] = 4

    def text(array):
        return base64.b64encode(np.ascontiguousarray(array).tobytes()).decode()

    def rank(stage, held):
        own, size = values[stage][:, held], 1024 * len(held)
        folds = own[..., :17].sum(1)
        folds[:, 0] /= len(held) ** 0.5
        numbers = text(np.concatenate([folds, own[..., 17:].reshape(tensors, -1)], 1))
        names = [f"blocks.{(len(held) > 1) * stage * tensors + n}.weight" for n in range(tensors)]
        told = [{"name": name, "size": size, "shape": [size // 16, 16]} for name in names]
        pieces = [
            one | {"limit": 2**62, "addresses": text(addresses[stage, n, held])} for n, one in enumerate(told)
        ]
        about = {"content": f"{stage} {held}", "mesh": None, "mean": 0.0, "spread": 1.0, "trains": True}
        measured = {"pieces": list(range(tensors))} | dict.fromkeys(["weights", "gradient", "move"], numbers)
        records = {
            "pieces": [{"pieces": pieces}],
            "inventory": [{"parameters": [one | about for one in told]}],
        }
        records["samples"] = [measured | {"turn": turn + 1} for turn in range(UPDATES)]
        return json.loads(json.dumps(records))

    ours = [rank(stage, [shard]) for stage, _, shard in np.ndindex(stages, replicas, shards)]
    theirs = [rank(stage, list(range(shards))) for stage in range(stages)]
    began = time.process_time()
    match = Matching(SampledRun(ours), SampledRun(theirs))
    assert not match.unlike and len(match.tensors) == stages * tensors
    for what, turn in ((what, turn) for what in ("weights", "gradient", "move") for turn in range(UPDATES)):
        assert max(errors(*match.sides(what, turn + 1).tables()).values()) < 1e-4
    seconds = time.process_time() - began
    print(f"{len(ours)} ranks and {len(match.tensors)} tensors: {seconds:.0f} s, {megabytes():.0f} MB in all")


if __name__ == "__main__":
    if sys.argv[1:] == ["judge"]:
        judge()
    elif sys.argv[1:] == ["probe"]:
        for millions in ("10", "30", "100"):
            subprocess.run([sys.executable, __file__, "probe", millions], check=True)
    elif sys.argv[1:2] == ["probe"]:
        probe(int(sys.argv[2]))
    else:
        sys.exit(__doc__)
