"""A small GAN: two models with the same parameter names, two optimizers, and noise in every batch."""

import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

has = set(sys.argv[1:]).__contains__
seed = next((int(word[5:]) for word in sys.argv if word.startswith("seed=")), 0)
dist.init_process_group("gloo")
torch.manual_seed(seed)
points = torch.randn(96, 4) + 2
maker, critic = (
    nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(4, 32), nn.LeakyReLU(), nn.Linear(32, outputs))
    )
    for outputs in (4, 1)
)
for_maker, for_critic = (torch.optim.Adam(model.parameters(), 0.003) for model in (maker, critic))
torch.manual_seed(seed + 1 + (0 if has("same_noise") else dist.get_rank()))
sampler = DistributedSampler(points)


def loss_of(samples, label):
    with torch.autocast("cpu", torch.bfloat16, enabled=has("bf16")):
        scores = critic(samples).float()
    return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, label))


for epoch in range(1000):
    sampler.set_epoch(epoch)
    for real in DataLoader(points, 8, sampler=sampler):
        fake = maker(torch.randn(len(real), 4))
        if not has("leaks"):
            for_critic.zero_grad()
        loss_of(real, 1.0).backward()
        loss_of(fake.detach(), 0.0).backward()
        for_critic.step()
        for_critic.zero_grad()
        for_maker.zero_grad()
        loss_of(fake, 1.0).backward()
        for_maker.step()
