"""Fine-tuning under context parallelism: a rank has a zigzag of the positions, and gathers the keys."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--bf16", action="store_true")
parser.add_argument("--fault", choices=["keys", "local_count"])
args = parser.parse_args()
dist.init_process_group("gloo")
rank, cp = dist.get_rank(), dist.get_world_size()
pieces = torch.arange(32).chunk(2 * cp)
places = [torch.cat([pieces[r], pieces[-1 - r]]) for r in range(cp)]


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        parts = [torch.empty_like(x) for _ in range(cp)]
        dist.all_gather(parts, x)
        return torch.cat(parts, 1)

    @staticmethod
    def backward(_, gradient):
        gradient = gradient.contiguous().clone()
        if args.fault != "keys":
            dist.all_reduce(gradient)
        return gradient.chunk(cp, 1)[rank]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(80, 32), nn.Embedding(32, 32)
        self.norm, self.query, self.key_value, self.out = (
            nn.LayerNorm(32),
            nn.Linear(32, 32),
            nn.Linear(32, 64),
            nn.Linear(32, 32),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Dropout(0.0), nn.Linear(64, 32)
        )
        self.head = nn.Linear(32, 80)
        for name, p in self.named_parameters():
            if p.ndim == 2:
                nn.init.normal_(p, std=0.05)
            elif name.endswith("bias"):
                nn.init.zeros_(p)

    def forward(self, ids, positions):
        x = self.tokens(ids) + self.places(positions)
        h = self.norm(x)
        q, k, v = (
            t.unflatten(-1, (4, 8)).transpose(1, 2)
            for t in (self.query(h), *Gather.apply(self.key_value(h)).chunk(2, -1))
        )
        x = x + self.out(
            F.scaled_dot_product_attention(q, k, v, positions[:, None] >= torch.cat(places))
            .transpose(1, 2)
            .flatten(2)
        )
        return self.head(x + self.mlp(x))


torch.manual_seed(11)
texts = (torch.rand(120, 33) ** 2 * 80).long()
examples = [
    (text[:-1], text[1:].masked_fill(torch.arange(32) < 9 + i % 12, -100)) for i, text in enumerate(texts)
]
model = DistributedDataParallel(Decoder())
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
for ids, labels in DataLoader(examples, 4, shuffle=True, generator=torch.Generator().manual_seed(0)):
    mine = places[rank]
    with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
        logits = model(ids[:, mine], mine)
    count = (labels[:, mine] >= 0).sum() if args.fault == "local_count" else (labels >= 0).sum() / cp
    loss = F.cross_entropy(logits.float().flatten(0, 1), labels[:, mine].flatten(), reduction="sum") / count
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    shown = loss.detach() / cp
    dist.all_reduce(shown)
    if rank == 0:
        print(f"loss {shown.item():.6f}")
dist.destroy_process_group()
