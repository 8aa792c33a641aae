"""Composer's Trainer on a small classifier, with micro-batches, mixup, label smoothing and clipping."""

import sys

import torch
from composer import Trainer, algorithms, optim
from composer.models import ComposerClassifier
from composer.utils import dist, reproducibility
from torch import nn

reproducibility.seed_all(0)
dist.initialize_dist("cpu")
rows = torch.utils.data.TensorDataset(torch.randn(96, 3, 8, 8), torch.randint(10, (96,)))
loader = torch.utils.data.DataLoader(rows, batch_size=8, sampler=dist.get_sampler(rows, shuffle=True))
network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(288, 10))
model = ComposerClassifier(network, num_classes=10)
if "sam" in sys.argv:
    methods = [algorithms.CutMix(), algorithms.EMA(half_life="10ba"), algorithms.SAM()]
else:
    methods = [algorithms.MixUp(), algorithms.LabelSmoothing(), algorithms.GradientClipping("norm", 1.0)]
Trainer(
    model=model,
    train_dataloader=loader,
    optimizers=optim.DecoupledAdamW(model.parameters(), lr=1e-3),
    schedulers=optim.CosineAnnealingWithWarmupScheduler(t_warmup="4ba"),
    algorithms=methods,
    device_train_microbatch_size=4,
    max_duration="20ep",
    device="cpu",
    progress_bar=False,
).fit()
