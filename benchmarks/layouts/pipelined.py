"""An encoder with tied embeddings under torch.distributed.pipelining, replicated for data parallelism."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(64, 24)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.blocks = nn.ModuleDict(
            {str(i): nn.TransformerEncoderLayer(24, 2, 48, 0.0, batch_first=True) for i in range(4)}
        )
        self.head = nn.Linear(24, 64, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, x):
        x = self.embed(x) if self.embed else x
        for block in self.blocks.values():
            x = block(x)
        return self.head(x) if self.head else x


def cut(index, count):
    torch.manual_seed(3)
    part = Encoder()
    for i in range(4):
        if i * count // 4 != index:
            del part.blocks[str(i)]
    part.embed, part.head = part.embed if index == 0 else None, part.head if index == count - 1 else None
    return part


def criterion(logits, labels):
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


parser = argparse.ArgumentParser()
parser.add_argument("--pp", type=int, default=1)
parser.add_argument("--chunks", type=int, default=1)
parser.add_argument("--fault", choices=["tied", "unscaled", "last_chunk"])
args = parser.parse_args()
dist.init_process_group("gloo")
dp, count = dist.get_world_size() // args.pp, args.pp * args.chunks
mesh = init_device_mesh("cpu", (args.pp, dp), mesh_dim_names=("pp", "dp"))
place, replica = mesh.get_coordinate()
parts = {index: cut(index, count) for index in range(place, count, args.pp)}
first, last = 0 in parts, count - 1 in parts
if args.pp > 1:
    stages = [
        pipelining.PipelineStage(m, i, count, torch.device("cpu"), group=mesh.get_group("pp"))
        for i, m in parts.items()
    ]
    kind, held = (
        (pipelining.ScheduleInterleaved1F1B, stages)
        if args.chunks > 1
        else (pipelining.Schedule1F1B, stages[0])
    )
    schedule = kind(held, 4, loss_fn=criterion, scale_grads=args.fault != "unscaled")
optimizer = torch.optim.SGD([p for part in parts.values() for p in part.parameters()], lr=0.05, momentum=0.9)
corpus = (torch.rand(30, 16, 10, generator=torch.Generator().manual_seed(5)) ** 2 * 64).long()
for step, batch in enumerate(corpus):
    tokens = batch.chunk(dp)[replica]
    labels, losses = tokens.roll(1, 1), []
    optimizer.zero_grad()
    if args.pp == 1:
        losses.append(criterion(parts[0](tokens), labels))
        losses[0].backward()
    else:
        schedule.step(*[tokens] * first, **({"target": labels, "losses": losses} if last else {}))
        if args.fault != "tied":
            dist.all_reduce(
                (parts[0].embed if first else parts[count - 1].head).weight.grad, group=mesh.get_group("pp")
            )
    for index, part in parts.items():
        if args.fault == "last_chunk" and index == 2:
            continue
        for p in part.parameters():
            dist.all_reduce(p.grad.div_(dp), group=mesh.get_group("dp"))
    optimizer.step()
    if last:
        shown = torch.stack(losses).mean().detach() / dp
        dist.all_reduce(shown, group=mesh.get_group("dp"))
        if replica == 0:
            print(f"step {step} loss {shown.item():.6f}")
dist.destroy_process_group()
