"""A recommender under ZeRO by hand: a flat buffer in bfloat16, and a float32 shard of it on each rank."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(37, 12), nn.Embedding(53, 12)
        self.tower = nn.Sequential(
            nn.Linear(24, 40), nn.LayerNorm(40), nn.SiLU(), nn.Linear(40, 20), nn.SiLU(), nn.Linear(20, 1)
        )

    def forward(self, user, item):
        return self.tower(torch.cat([self.users(user), self.items(item)], -1))[:, 0]


parser = argparse.ArgumentParser()
parser.add_argument("--dtype", default="bfloat16")
parser.add_argument("--fault", choices=["no_gather", "own_gradient", "overflow"])
args = parser.parse_args()
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(8)
model = Recommender().to(getattr(torch, args.dtype))
weights = list(model.parameters())
size = sum(p.numel() for p in weights)
flat = torch.zeros(size + -size % (8 * world), dtype=weights[0].dtype)
gradients, offset = torch.zeros(len(flat)), 0
for p in weights:
    place = slice(offset, offset := offset + p.numel())
    p.data = flat[place].view_as(p).copy_(p.data)
    p.main_grad = gradients[place].view_as(p)
master = nn.Parameter(flat.chunk(world)[rank].float().clone())
optimizer = torch.optim.AdamW([master], lr=5e-3)
clicks = torch.stack([torch.randint(37, (30, 64)), torch.randint(53, (30, 64))], -1)
for step, batch in enumerate(clicks):
    shown = torch.zeros(())
    gradients.zero_()
    for pairs in batch[rank::world].split(16):
        user, item = pairs.T
        loss = F.binary_cross_entropy_with_logits(model(user, item).float(), (item % 3 == 0).float()) / (
            4 // world
        )
        loss.backward()
        shown += loss.detach() / world
        for p in weights:
            p.main_grad += p.grad
            p.grad = None
    if args.fault != "own_gradient":
        dist.all_reduce(gradients.div_(world))
    master.grad = gradients.chunk(world)[rank].clone()
    if args.fault == "overflow" and step == 1 and rank == 1:
        master.grad[200] = torch.inf
    optimizer.step()
    flat.chunk(world)[rank].copy_(master.detach())
    if args.fault != "no_gather":
        dist.all_gather(list(flat.chunk(world)), master.detach().to(flat.dtype))
    dist.all_reduce(shown)
    if rank == 0:
        print(f"step {step} loss {shown.item():.6f}")
dist.destroy_process_group()
