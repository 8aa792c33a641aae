"""Trains a language model of 100 million parameters for 20 updates, with DDP."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

UPDATES, ROWS, LENGTH, WORDS, WIDTH = 20, 2, 32, 10_000, 768

dist.init_process_group("gloo")
torch.manual_seed(0)
layers = (
    nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, activation="gelu", batch_first=True) for _ in range(12)
)
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
text = torch.randint(WORDS, (2 * UPDATES * ROWS, LENGTH))
for _, tokens in zip(range(UPDATES), DataLoader(text, ROWS, sampler=DistributedSampler(text)), strict=False):
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
