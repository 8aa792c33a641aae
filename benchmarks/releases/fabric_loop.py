"""A loop with Lightning Fabric that calls a LightningModule's training_step."""

import os

import torch
from lightning_fabric import Fabric
from pytorch_lightning import LightningModule
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regression(LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))

    def training_step(self, batch, index):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])


fabric = Fabric(accelerator="cpu", devices=int(os.environ.get("WORLD_SIZE", 1)))
fabric.launch()
fabric.seed_everything(0)
model = Regression()
model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters(), 1e-2))
rows = TensorDataset(torch.randn(64, 8), torch.randn(64, 1))
loader = fabric.setup_dataloaders(DataLoader(rows, 4, shuffle=True))
for _ in range(20):
    for index, batch in enumerate(loader):
        optimizer.zero_grad()
        fabric.backward(model.training_step(batch, index))
        optimizer.step()
