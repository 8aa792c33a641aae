"""A trainer whose weights FSDP2 shards over the ranks. It has one silent bug, unless it is given --mended."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(0)
features = torch.randn(128, 16)
rows = TensorDataset(features, features[:, :4].argmax(1))
sampler = DistributedSampler(rows)
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4))
fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for epoch in range(100):
    sampler.set_epoch(epoch)
    for inputs, labels in DataLoader(rows, 8, sampler=sampler):
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        if "--mended" in sys.argv:
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        else:  # The bug: each rank clips by the norm of its own shards.
            shards = [weight.grad.to_local() for weight in model.parameters()]
            factor = (0.1 / nn.utils.get_total_norm(shards)).clamp(max=1)
            for shard in shards:
                shard.mul_(factor)
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
dist.destroy_process_group()
