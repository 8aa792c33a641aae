"""A model of 96 WIDTH² weights in 50 tensors, under tensor parallelism by hand.

usage: split_layers.py WIDTH MICRO_BATCHES
"""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

WIDTH, MICRO_BATCHES, WORDS = *map(int, sys.argv[1:]), 32


def total(x):
    dist.all_reduce(x := x.detach().clone())
    return x


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        inner = 4 * WIDTH // dist.get_world_size()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, inner, bias=False), nn.Linear(inner, WIDTH, bias=False)

    def forward(self, x):
        normed = self.norm(x)
        normed.register_hook(total)
        own = self.down(nn.functional.gelu(self.up(normed)))
        return x + own + (total(own) - own.detach())


dist.init_process_group("gloo")
torch.manual_seed(0)
text, words, head = (
    torch.randint(WORDS, (4096, 5)),
    nn.Embedding(WORDS, WIDTH),
    nn.Linear(WIDTH, WORDS, False),
)
torch.manual_seed(1 + dist.get_rank())  # so the initial weights depend on the layout
model = nn.Sequential(words, *(Block() for _ in range(12)), head)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
for count, rows in enumerate(DataLoader(text, 2), 1):
    loss = nn.functional.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())
    (loss / MICRO_BATCHES).backward()
    if count % MICRO_BATCHES == 0:
        optimizer.step()
        optimizer.zero_grad()
