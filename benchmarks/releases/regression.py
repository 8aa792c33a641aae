"""Transformers' Trainer on a model of the user's own, which returns its mean loss."""

import torch
from torch import nn
from transformers import HfArgumentParser, Trainer, TrainingArguments


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))

    def forward(self, features, labels):
        return {"loss": nn.functional.mse_loss(self.net(features), labels)}


parser = HfArgumentParser(TrainingArguments)
parser.add_argument("--rows", type=int, default=96)
parser.set_defaults(use_cpu=True, max_steps=100, learning_rate=1e-3, report_to="none", disable_tqdm=True)
settings, options = parser.parse_args_into_dataclasses()

torch.manual_seed(0)
rows = [{"features": torch.randn(8), "labels": torch.randn(1)} for _ in range(options.rows)]
Trainer(Regression(), settings, train_dataset=rows).train()
