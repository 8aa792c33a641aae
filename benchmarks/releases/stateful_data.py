"""A one-process loop that saves its place in the data: stateful_data.py datasets|torchdata."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("library", choices=["datasets", "torchdata"])
parser.add_argument("--output", type=Path, default=Path("output"))
parser.add_argument("--save_every", type=int, default=100)
parser.add_argument("--resume")
options = parser.parse_args()

torch.manual_seed(0)
table = torch.randn(48, 9)
if options.library == "datasets":
    from datasets import Dataset

    source = Dataset.from_dict({"row": table.tolist()}).to_iterable_dataset(num_shards=2)
    loader = DataLoader(source, 4, collate_fn=lambda rows: [torch.tensor([row["row"] for row in rows])])
else:
    from torchdata.stateful_dataloader import StatefulDataLoader

    source = loader = StatefulDataLoader(TensorDataset(table), 4, shuffle=True)

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
parts = {"model": model, "optimizer": optimizer, "data": source}
step = first_epoch = 0
if options.resume:
    saved = torch.load(options.resume)
    step, first_epoch = saved["step"], saved["epoch"]
    for name, part in parts.items():
        part.load_state_dict(saved[name])


def save(epoch):
    if step % options.save_every == 0:
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save(state | {"step": step, "epoch": epoch}, options.output / f"{step}.pt")


options.output.mkdir(exist_ok=True)
for epoch in range(first_epoch, 20):
    if options.library == "datasets":
        source.set_epoch(epoch)
    for (rows,) in loader:
        nn.functional.mse_loss(model(rows[:, :8]), rows[:, 8:]).backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        save(epoch)
    save(epoch + 1)
