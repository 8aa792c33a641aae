"""A GPT with tensor and sequence parallelism by hand, and a loss over a padded, split vocabulary."""

import argparse

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--fault", choices=["norms", "counted_twice"])
args = parser.parse_args()
dist.init_process_group("gloo")
rank, tp = dist.get_rank(), dist.get_world_size()
VOCAB, WIDTH, HEADS, LENGTH = 101, 32, 4, 16
SHARE = -(-VOCAB // tp)


def gather(x):
    parts = [torch.empty_like(x) for _ in range(tp)]
    dist.all_gather(parts, x.contiguous())
    return torch.cat(parts)


def total(x, op=dist.ReduceOp.SUM):
    x = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, op)
    return x


def mapping(forward, backward):
    methods = {
        "forward": staticmethod(lambda _, x: forward(x)),
        "backward": staticmethod(lambda _, g: backward(g)),
    }
    return type("Mapping", (torch.autograd.Function,), methods).apply


def scatter(x):
    return total(x).chunk(tp)[rank].clone()


enter, leave, reduce = mapping(gather, scatter), mapping(scatter, gather), mapping(total, lambda g: g)


def split(whole, dim=0):
    weight = nn.Parameter(whole.chunk(tp, dim)[rank].clone())
    weight.tensor_parallel = True
    return weight


class Column(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight, self.bias = split(torch.randn(outputs, inputs) * 0.02), split(torch.zeros(outputs))

    def forward(self, x):
        return F.linear(enter(x), self.weight, self.bias)


class Row(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight, self.bias = (
            split(torch.randn(outputs, inputs) * 0.01, 1),
            nn.Parameter(torch.zeros(outputs)),
        )

    def forward(self, x):
        return leave(F.linear(x, self.weight)) + self.bias


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln1, self.qkv, self.proj = nn.LayerNorm(WIDTH), Column(WIDTH, 3 * WIDTH), Row(WIDTH, WIDTH)
        self.ln2, self.up, self.down = nn.LayerNorm(WIDTH), Column(WIDTH, 4 * WIDTH), Row(4 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(self.ln1(x)).unflatten(-1, (HEADS // tp, -1)).permute(1, 2, 0, 3).chunk(3, -1)
        x = x + self.proj(
            F.scaled_dot_product_attention(q, k, v, is_causal=True).permute(2, 0, 1, 3).flatten(2)
        )
        return x + self.down(F.gelu(self.up(self.ln2(x))))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(LENGTH, 1, WIDTH) * 0.02)
        self.layers, self.final = nn.Sequential(Layer(), Layer()), nn.LayerNorm(WIDTH)
        self.words = split(torch.randn(SHARE * tp, WIDTH) * 0.02)

    def forward(self, tokens, labels):
        first = rank * SHARE
        mine = (tokens >= first) & (tokens < first + SHARE)
        x = (
            leave(F.embedding((tokens - first) * mine, self.words) * mine[..., None])
            + self.positions.chunk(tp)[rank]
        )
        logits = F.linear(enter(self.final(self.layers(x))), self.words)
        logits = logits.masked_fill(torch.arange(first, first + SHARE) >= VOCAB, -torch.inf)
        logits = logits - total(logits.amax(-1, keepdim=True), dist.ReduceOp.MAX)
        mine = (labels >= first) & (labels < first + SHARE)
        right = logits.gather(-1, ((labels - first) * mine)[..., None])[..., 0] * mine
        return (reduce(logits.exp().sum(-1)).log() - reduce(right)).mean()


torch.manual_seed(1234)
model = GPT()
weights = list(model.parameters())
groups = [
    {"params": [p for p in weights if p.ndim > 1]},
    {"params": [p for p in weights if p.ndim == 1], "weight_decay": 0},
]
optimizer = torch.optim.AdamW(groups, lr=3e-3, betas=(0.9, 0.95), weight_decay=0.1)
stream = torch.Generator().manual_seed(7)
for step in range(30):
    for _ in range(2):
        text = (torch.rand(LENGTH + 1, 4, generator=stream) ** 3 * VOCAB).long()
        loss = model(text[:-1], text[1:])
        (loss / 2).backward()
    squares = torch.zeros(())
    for name, p in model.named_parameters():
        shared = not hasattr(p, "tensor_parallel")
        if shared and not (args.fault == "norms" and ".ln" in name):
            dist.all_reduce(p.grad)
        if not shared or rank == 0 or args.fault == "counted_twice":
            squares += p.grad.square().sum()
    factor = (1 / (total(squares).sqrt() + 1e-6)).clamp(max=1)
    for p in weights:
        p.grad.mul_(factor)
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}")
dist.destroy_process_group()
