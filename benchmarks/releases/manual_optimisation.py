"""A LightningModule that steps its own optimizer, under DDP with a static graph."""

import os

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.hidden, self.head = nn.Linear(6, 12), nn.Linear(12, 3)

    def training_step(self, batch, index):
        features, classes = batch
        self.manual_backward(nn.functional.cross_entropy(self.head(self.hidden(features).tanh()), classes))
        self.optimizers().step()
        self.optimizers().zero_grad()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)


lightning.seed_everything(0)
loader = DataLoader(TensorDataset(torch.randn(64, 6), torch.randint(3, (64,))), 4, shuffle=True)
lightning.Trainer(
    accelerator="cpu",
    devices=int(os.environ.get("WORLD_SIZE", 1)),
    strategy=DDPStrategy(static_graph=True),
    max_epochs=20,
    barebones=True,
).fit(Classifier(), loader)
