"""A Llama with grouped queries under DTensor's tensor parallelism and FSDP2, with accumulation."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.ffn_norm = nn.RMSNorm(32), nn.RMSNorm(32)
        sizes = {
            "wq": (32, 32),
            "wk": (32, 16),
            "wv": (32, 16),
            "wo": (32, 32),
            "w1": (32, 88),
            "w3": (32, 88),
            "w2": (88, 32),
        }
        for name, size in sizes.items():
            self.add_module(name, nn.Linear(*size, bias=False))

    def forward(self, x):
        h = self.attention_norm(x)
        q, k, v = (w(h).unflatten(-1, (-1, 8)).transpose(1, 2) for w in (self.wq, self.wk, self.wv))
        x = x + self.wo(
            F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            .transpose(1, 2)
            .flatten(2)
        )
        h = self.ffn_norm(x)
        return x + self.w2(F.silu(self.w1(h)) * self.w3(h))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layers = nn.Embedding(96, 32), nn.Sequential(Block(), Block())
        self.norm, self.output = nn.RMSNorm(32), nn.Linear(32, 96, bias=False)

    def forward(self, tokens):
        return self.output(self.norm(self.layers(self.embed(tokens))))


parser = argparse.ArgumentParser()
parser.add_argument("--tp", type=int, default=1)
parser.add_argument("--fault", choices=["sampler", "local_norm"])
args = parser.parse_args()
dist.init_process_group("gloo")
dp = dist.get_world_size() // args.tp
mesh = init_device_mesh("cpu", (dp, args.tp), mesh_dim_names=("dp", "tp"))
torch.manual_seed(0)
data = TensorDataset((torch.rand(256, 13) ** 2 * 96).long())
model = Llama()
if args.tp > 1:
    plan = {f"layers.*.{name}": ColwiseParallel() for name in ("wq", "wk", "wv", "w1", "w3")}
    plan |= {f"layers.*.{name}": RowwiseParallel() for name in ("wo", "w2")}
    plan |= {
        "embed": ColwiseParallel(output_layouts=Replicate()),
        "output": ColwiseParallel(output_layouts=Replicate()),
    }
    parallelize_module(model, mesh["tp"], plan)
for part in (*model.layers, model):
    fully_shard(part, mesh=mesh["dp"], shard_placement_fn=lambda _: Shard(0))
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, foreach=False)
warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 5))
sampler = (
    DistributedSampler(data)
    if args.fault == "sampler"
    else DistributedSampler(data, dp, mesh["dp"].get_local_rank())
)
for epoch in range(2):
    sampler.set_epoch(epoch)
    for index, (text,) in enumerate(DataLoader(data, 8 // dp, sampler=sampler)):
        model.set_requires_gradient_sync(index % 2 == 1)
        loss = F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        (loss / 2).backward()
        if index % 2 == 0:
            continue
        gradients = [
            p.grad.to_local() if args.fault == "local_norm" else p.grad.full_tensor()
            for p in model.parameters()
        ]
        factor = min(1.0, 0.25 / (nn.utils.get_total_norm(gradients).item() + 1e-6))
        for p in model.parameters():
            p.grad.mul_(factor)
        optimizer.step()
        warmup.step()
        optimizer.zero_grad()
        shown = loss.detach() / dist.get_world_size()
        dist.all_reduce(shown)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} batch {index} loss {shown.item():.6f}")
dist.destroy_process_group()
