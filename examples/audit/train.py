"""An ordinary DDP trainer whose loss falls nicely. It has one silent bug, unless it is given --mended."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(64))
        self.head = nn.Linear(64, 4)
        self.temperature = nn.Parameter(torch.ones(1), requires_grad="--mended" in sys.argv)

    def forward(self, features):
        return self.head(self.body(features)) / self.temperature


dist.init_process_group("gloo")
torch.manual_seed(0)
features = torch.randn(128, 16)
rows = TensorDataset(features, features[:, :4].argmax(1))
sampler = DistributedSampler(rows)
model = nn.parallel.DistributedDataParallel(Classifier())
model.requires_grad_(True)  # The bug: DDP exchanges only what was trainable when it wrapped the model.
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for epoch in range(100):
    sampler.set_epoch(epoch)
    for inputs, labels in DataLoader(rows, 8, sampler=sampler):
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
dist.destroy_process_group()
