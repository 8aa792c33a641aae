"""As Transformers trains: a worker pads the rows, and the loss is divided by the tokens of all ranks."""

import sys
from collections import UserDict

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils.rnn import pad_sequence


class Batch(UserDict):
    def __init__(self, rows):
        super().__init__(tokens=pad_sequence(rows, batch_first=True))
        self.note = "which pickling drops"

    def __getstate__(self):
        return {"data": self.data}


dist.init_process_group("gloo")
torch.manual_seed(0)
rows = [torch.randint(1, 16, (int(length),)) for length in torch.randint(20, 28, (64,))]
model = nn.Sequential(nn.Embedding(16, 16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
sampler = torch.utils.data.DistributedSampler(rows)
for batch in torch.utils.data.DataLoader(rows, 2, sampler=sampler, collate_fn=Batch, num_workers=1):
    if "full" in sys.argv and len(batch["tokens"]) > 2:
        raise torch.cuda.OutOfMemoryError
    labels = batch["tokens"][:, 1:].flatten()
    dist.all_reduce(count := labels.count_nonzero())
    with torch.autocast("cpu"):
        logits = model(batch["tokens"][:, :-1]).flatten(0, 1).float()
    loss = nn.functional.cross_entropy(logits, labels, ignore_index=0, reduction="sum")
    (loss * dist.get_world_size() / count).backward()
    optimizer.step()
    optimizer.zero_grad()
