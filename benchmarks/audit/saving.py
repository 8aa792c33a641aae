"""Trains a model of 18 million parameters for 20 updates, with DDP. `saving.py CHECKPOINT` resumes."""

import sys
from itertools import islice

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

UPDATES, EVERY, ROWS, LENGTH, WORDS, WIDTH = 20, 6, 2, 32, 8000, 512

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
layers = (nn.TransformerEncoderLayer(WIDTH, 8, activation="gelu", batch_first=True) for _ in range(3))
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS))
wrapped = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
text = torch.randint(WORDS, (4 * UPDATES * ROWS, LENGTH))
loader = DataLoader(text, ROWS, sampler=DistributedSampler(text), generator=torch.Generator())
done = 0
if sys.argv[1:]:
    saved = torch.load(sys.argv[1])
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.set_rng_state(saved["generator"])  # The ranks share one seed.
    done = saved["step"]
    del saved
for step, tokens in enumerate(islice(loader, done, UPDATES), done + 1):
    nn.functional.cross_entropy(wrapped(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % EVERY == 0 and rank == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"generator": torch.get_rng_state(), "step": step}, f"{step}.pt")
