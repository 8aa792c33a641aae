"""Plain PyTorch like nanoGPT: no DataLoader, rows drawn by rank, one checkpoint that it overwrites."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--output", type=Path, default=Path("output"))
parser.add_argument("--save_every", type=int, default=100)
parser.add_argument("--resume", action="store_true")
parser.add_argument(
    "--forget", choices=["weights", "moments", "rate", "rows", "generator"], help="a bug to try"
)
options = parser.parse_args()


class NextToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(32, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 32))

    def forward(self, tokens, targets):
        return nn.functional.cross_entropy(self.layers(tokens).flatten(0, 1), targets.flatten())


rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
torch.manual_seed(0)
text, model = torch.randint(32, (2000,)), NextToken()
torch.manual_seed(1 + rank)
draws = torch.Generator().manual_seed(100 + rank)
optimizer = torch.optim.AdamW(model.parameters())

first, checkpoint = 0, options.output / f"rank{rank}.pt"
if options.resume:
    saved = torch.load(checkpoint)
    first = saved["step"]
    loaders = {
        "weights": model.load_state_dict,
        "moments": optimizer.load_state_dict,
        "rows": draws.set_state,
        "generator": torch.set_rng_state,
    }
    for name in loaders.keys() - {options.forget}:
        loaders[name](saved[name])

wrapped = model
if ranks > 1:
    dist.init_process_group("gloo")
    wrapped = nn.parallel.DistributedDataParallel(model)
options.output.mkdir(exist_ok=True)
for step in range(first, 200):
    optimizer.param_groups[0]["lr"] = 0.01 * 0.98 ** (step - first if options.forget == "rate" else step)
    rows = text[torch.randint(len(text) - 9, (4, 1), generator=draws) + torch.arange(9)]
    wrapped(rows[:, :-1], rows[:, 1:]).backward()
    optimizer.step()
    optimizer.zero_grad()
    if (step + 1) % options.save_every == 0:
        state = {"weights": model.state_dict(), "moments": optimizer.state_dict(), "step": step + 1}
        torch.save(state | {"rows": draws.get_state(), "generator": torch.get_rng_state()}, checkpoint)
