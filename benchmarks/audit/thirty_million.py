"""Trains a transformer of 30M parameters, and prints the CPU seconds of each step."""

import time

import torch
from torch import nn

torch.manual_seed(0)
layers = (nn.TransformerEncoderLayer(512, 8, batch_first=True, norm_first=True) for _ in range(7))
model = nn.Sequential(nn.Embedding(8000, 512), *layers, nn.Linear(512, 8000))
optimizer = torch.optim.AdamW(model.parameters())
while True:
    began = time.process_time()
    tokens = torch.randint(8000, (8, 256))
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(time.process_time() - began, flush=True)
