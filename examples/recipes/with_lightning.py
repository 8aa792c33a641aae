"""Lightning's Trainer with dropout, a falling rate and periodic checkpoints."""

import argparse
import os

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--output", default="output")
parser.add_argument("--every_n_train_steps", type=int, default=100)
parser.add_argument("--ckpt_path")
parser.add_argument("--precision", default="32-true")
options = parser.parse_args()


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 1))

    def training_step(self, batch, index):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


lightning.seed_everything(0)
loader = DataLoader(TensorDataset(torch.randn(48, 8), torch.randn(48, 1)), 4, shuffle=True)
saving = ModelCheckpoint(options.output, every_n_train_steps=options.every_n_train_steps, save_top_k=-1)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=int(os.environ.get("WORLD_SIZE", 1)),
    precision=options.precision,
    max_epochs=20,
    callbacks=[saving],
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Regression(), loader, ckpt_path=options.ckpt_path)
