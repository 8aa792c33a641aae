"""A classifier with a top-2 mixture of four experts, which all_to_all reaches on their ranks."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.nn.functional import all_to_all_single
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser()
parser.add_argument("--fault", choices=["expert_scale", "experts_averaged"])
args = parser.parse_args()
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
LOCAL = 4 // world


def expert(number):
    with torch.random.fork_rng():
        torch.manual_seed(100 + number)
        return nn.Sequential(nn.Linear(24, 48), nn.ReLU(), nn.Linear(48, 24))


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.router = nn.LayerNorm(24), nn.Linear(24, 4, bias=False)
        self.experts = nn.ModuleList(expert(rank * LOCAL + i) for i in range(LOCAL))

    def forward(self, x):
        h = self.norm(x)
        gates, chosen = self.router(h).softmax(-1).topk(2)
        order = chosen.flatten().argsort(stable=True)
        sent = chosen.flatten().bincount(minlength=4)
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent)
        out, back = sent.view(world, -1).sum(1).tolist(), received.view(world, -1).sum(1).tolist()
        arrived = all_to_all_single(h.new_empty(sum(back), 24), h[order // 2], back, out)
        done = torch.cat(
            [self.experts[i % LOCAL](rows) for i, rows in enumerate(arrived.split(received.tolist()))]
        )
        returned = all_to_all_single(h.new_empty(sum(out), 24), done, out, back)
        return x.index_add(0, order // 2, returned * gates.flatten()[order, None])


torch.manual_seed(0)
features = torch.randn(640, 12)
rows = [{"features": x, "label": int(x[:5].argmax())} for x in features]
model = nn.Sequential(nn.Linear(12, 24), Mixture(), nn.LayerNorm(24), nn.Linear(24, 5))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
for batch in DataLoader(rows, 32 // world, sampler=DistributedSampler(rows)):
    loss = F.cross_entropy(model(batch["features"]), batch["label"])
    optimizer.zero_grad()
    loss.backward()
    for name, p in model.named_parameters():
        if "experts" not in name or args.fault == "experts_averaged":
            dist.all_reduce(p.grad)
        if "experts" not in name or args.fault != "expert_scale":
            p.grad /= world
    optimizer.step()
    shown = loss.detach() / world
    dist.all_reduce(shown)
    if rank == 0:
        print(f"loss {shown.item():.6f}")
dist.destroy_process_group()
