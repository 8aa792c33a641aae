"""The smallest loop with Accelerate, whose loader is asked to shuffle."""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(cpu=True)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 3))
loader = DataLoader(TensorDataset(torch.randn(64, 6), torch.randint(3, (64,))), 4, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 1e-2), loader)
for _ in range(20):
    for features, classes in loader:
        accelerator.backward(nn.functional.cross_entropy(model(features), classes))
        optimizer.step()
        optimizer.zero_grad()
