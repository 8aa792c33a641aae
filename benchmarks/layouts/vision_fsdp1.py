"""A ConvNeXt under FSDP1, with bfloat16 mixed precision, a wrapping policy and activation checkpoints."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.depthwise, self.norm = nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.LayerNorm(16)
        self.expand, self.shrink, self.gamma = (
            nn.Linear(16, 48),
            nn.Linear(48, 16),
            nn.Parameter(torch.full((16,), 0.1)),
        )

    def forward(self, x):
        h = self.norm(self.depthwise(x).permute(0, 2, 3, 1))
        return x + (self.gamma * self.shrink(F.gelu(self.expand(h)))).permute(0, 3, 1, 2)


class ConvNeXt(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv2d(3, 16, 2, 2), nn.Sequential(Block(), Block())
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 3)
        for module in self.modules():
            if isinstance(module, (nn.Conv2d, nn.Linear)):
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, images):
        return self.head(self.norm(self.blocks(self.stem(images)).mean((2, 3))).to(self.head.weight.dtype))


parser = argparse.ArgumentParser()
parser.add_argument("--fault", choices=["shard_norm", "ignored"])
args = parser.parse_args()
dist.init_process_group("gloo")
torch.manual_seed(42)
labels = torch.randint(3, (480,))
data = TensorDataset(torch.randn(480, 3, 8, 8) + 0.3 * F.one_hot(labels)[..., None, None], labels)
net = ConvNeXt()
model = FullyShardedDataParallel(
    net,
    auto_wrap_policy=ModuleWrapPolicy({Block}),
    mixed_precision=MixedPrecision(param_dtype=torch.bfloat16, reduce_dtype=torch.float32),
    ignored_states=[net.head] if args.fault == "ignored" else None,
    device_id=torch.device("cpu"),
)
apply_activation_checkpointing(model, check_fn=lambda module: isinstance(module, Block))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, nesterov=True, weight_decay=1e-4)
sampler = DistributedSampler(data)
for epoch in range(2):
    sampler.set_epoch(epoch)
    for images, targets in DataLoader(data, 32 // dist.get_world_size(), sampler=sampler):
        loss = F.cross_entropy(model(images).float(), targets, label_smoothing=0.1)
        loss.backward()
        if args.fault == "shard_norm":
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        elif not args.fault:
            model.clip_grad_norm_(0.5)
        optimizer.step()
        optimizer.zero_grad()
        shown = loss.detach() / dist.get_world_size()
        dist.all_reduce(shown)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} loss {shown.item():.6f}")
dist.destroy_process_group()
