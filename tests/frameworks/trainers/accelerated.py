"""A classifier that Accelerate shards as its configuration file says."""

import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator()
torch.manual_seed(0)
rows = torch.utils.data.TensorDataset(torch.randn(96, 8), torch.randint(4, (96,)))
model = nn.Sequential(nn.Linear(8, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 4))
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
model, optimizer, loader = accelerator.prepare(
    model, optimizer, torch.utils.data.DataLoader(rows, 8, shuffle=True)
)
held = (getattr(one, "_local_tensor", one) for group in optimizer.param_groups for one in group["params"])
print("this rank steps", sum(one.numel() for one in held), "weights", flush=True)
for _ in range(10):
    for features, classes in loader:
        accelerator.backward(nn.functional.cross_entropy(model(features), classes))
        optimizer.step()
        optimizer.zero_grad()
