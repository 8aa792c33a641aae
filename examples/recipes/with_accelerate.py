"""A loop with Accelerate that accumulates, clips, saves its state and resumes in mid-epoch."""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--output", type=Path, default=Path("output"))
parser.add_argument("--save_every", type=int, default=100)
parser.add_argument("--resume", type=Path)
options = parser.parse_args()

ACCUMULATION = 2
accelerator = Accelerator(
    cpu=True,
    gradient_accumulation_steps=ACCUMULATION,
    dataloader_config=DataLoaderConfiguration(use_seedable_sampler=True),
)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
loader = DataLoader(TensorDataset(torch.randn(96, 8), torch.randn(96, 1)), 4, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 1e-2), loader)

step = 0
if options.resume:
    accelerator.load_state(options.resume, map_location="cpu")
    step = int(options.resume.name)
first_epoch, done = divmod(step * ACCUMULATION, len(loader))
for epoch in range(first_epoch, 20):
    batches = accelerator.skip_first_batches(loader, done) if epoch == first_epoch else loader
    batches.set_epoch(epoch)
    for inputs, targets in batches:
        with accelerator.accumulate(model):
            accelerator.backward(nn.functional.mse_loss(model(inputs), targets))
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            step += 1
            if step % options.save_every == 0:
                accelerator.save_state(options.output / str(step))
