"""A regression with faults that the run in one process could be made to share: `regression.py late`."""

import math
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

has = set(sys.argv[1:]).__contains__
BATCH = 16
dist.init_process_group("gloo")
world = dist.get_world_size()
torch.manual_seed(0)
features = torch.randn(4 * BATCH, 8)
rows = TensorDataset(features, features @ torch.randn(8, 3) + 2)
sampler = DistributedSampler(rows)
norm = nn.BatchNorm1d(16) if has("batch_norm") else nn.Identity()
model = nn.Sequential(nn.Linear(8, 16, bias=False), norm, nn.Tanh(), nn.Linear(16, 3))
kind = torch.bfloat16 if has("short_steps") else torch.float32
model = nn.parallel.DistributedDataParallel(model.to(kind))
optimizer, step = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), 0

for epoch in range(5):
    sampler.set_epoch(epoch)
    for inputs, targets in DataLoader(
        rows, BATCH // (2 if has("fills_its_device") else world), sampler=sampler
    ):
        step += 1
        progress = step * (world if has("hurried") else 1) / 50
        optimizer.param_groups[0]["lr"] = (
            0.025 * (1 + math.cos(math.pi * progress)) / (1 + 99 * has("short_steps"))
        )
        if has("fills_its_device") and len(inputs) == BATCH:
            raise MemoryError("out of memory")
        if has("full") and world == 1 and step == 3:
            raise MemoryError("out of memory")
        results = model(inputs.to(kind)).float()
        squares = (results - targets) ** 2
        loss = squares.sum() / BATCH if has("by_whole_batch") else squares.mean()
        loss = loss * world ** (has("summed") - has("divided_twice"))
        if has("lopsided"):
            loss = (loss + 0.1 * results.abs().mean()) * 2 * (dist.get_rank() + 1) / (world + 1)
        if has("late") and epoch:
            loss = loss + 0.1 * world * results.abs().mean()
        optimizer.zero_grad()
        loss.backward()
        before = [weight.detach().clone() for weight in model.parameters()]
        optimizer.step()
        for weight, old in zip(model.parameters(), before, strict=True):
            if has("half_undone") and world > 1 and weight.dim() > 1:
                weight.data.view(-1)[::2] = old.view(-1)[::2]
