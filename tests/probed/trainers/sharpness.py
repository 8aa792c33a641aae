"""Sharpness-aware training: an optimizer that calls its closure twice, and then lets another one step."""

import contextlib

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class SharpnessAware(torch.optim.Optimizer):
    def __init__(self, inner):
        self.inner = inner
        super().__init__(inner.param_groups, {})

    def step(self, closure):
        closure(exchange=False)
        for weight in self.param_groups[0]["params"]:
            self.state[weight]["climb"] = 0.5 * weight.grad
            weight.data += self.state[weight]["climb"]
        closure(exchange=True)
        for weight, state in self.state.items():
            weight.data -= state["climb"]
        self.inner.step()


dist.init_process_group("gloo")
torch.manual_seed(0)
rows = TensorDataset(torch.randn(96, 8), torch.randint(4, (96,)))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 4))
optimizer = SharpnessAware(torch.optim.SGD(model.parameters(), 0.1))
for features, classes in DataLoader(rows, 4, sampler=DistributedSampler(rows)):

    def closure(exchange, features=features, classes=classes):
        optimizer.zero_grad()
        with contextlib.nullcontext() if exchange else model.no_sync():
            torch.nn.functional.cross_entropy(model(features), classes).backward()

    optimizer.step(closure)
