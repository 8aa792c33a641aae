"""A small language model in one of several layouts. As one process, each is the whole model.

usage: sharded.py LAYOUT [WORD...] [seed=N] [replicas=N] [width=N] [layers=N]
The words are HABITS, which are healthy, and FAULTS.
"""

import itertools
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

LAYOUTS = {"tensor", "context", "pipeline", "interleaved", "zero_bubble", "experts", "fsdp1", "flat"}
HABITS = {
    "bf16": "autocast; with `flat`, weights in bfloat16 and a master copy",
    "own_seeds": "each rank draws only its own weights",
    "upcycled": "all experts begin as one",
    "balanced": "a load-balancing loss",
    "original": "FSDP1 keeps the original parameters",
    "no_loader": "the rows are slices of one tensor",
    "sgd": "with momentum",
    "seldom_clips": "the limit is far above the gradient's norm",
}
FAULTS = {
    "unsummed": "tensor: the gradient of the second block's input is not summed over the shards",
    "unsynced": "pipeline: the two copies of the embedding do not sum their gradients",
    "unsynced_later": "the same, from update 5",
    "undivided": "experts: their gradients are not divided by the number of ranks",
    "own_norm": "each rank clips by the norm of what it holds",
    "doubled": "on several ranks the loss is twice as large, which clipping hides",
    "hasty": "the last rank steps at twice the rate",
    "ungathered": "flat: ranks keep their old weights for the others' slices",
    "overflows": "flat: the last element of the last rank's gradient is infinite",
    "unreduced": "flat: each rank steps its slice with its own gradient",
    "same_rows": "every replica reads the first one's rows",
    "uncleared": "the gradients are never cleared",
    "forgotten": "the first block's `down` is in no optimizer",
    "own_keys": "tensor: each rank draws its own copy of a tensor that is not sharded",
    "first_keys": "context: every rank attends to the first rank's keys",
}
layout, *given = sys.argv[1:]
numbers = {"seed": 0, "replicas": 1, "width": 16, "layers": 4}
numbers |= {word.split("=")[0]: int(word.split("=")[1]) for word in given if "=" in word}
words = {word for word in given if "=" not in word}
assert layout in LAYOUTS and words <= {*HABITS, *FAULTS}, sys.argv
WORDS, LENGTH, EXPERTS, BATCH, WIDTH, LAYERS = 32, 8, 4, 16, numbers["width"], numbers["layers"]

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
replicas = min(numbers["replicas"], world)
parts = world // replicas
replica, part = divmod(rank, parts)
group = [dist.new_group(range(r * parts, (r + 1) * parts)) for r in range(replicas)][replica]
across = [dist.new_group(range(p, world, parts)) for p in range(parts)][part]
is_pipeline = layout in ("pipeline", "interleaved", "zero_bubble")
own_rows = layout in ("experts", "fsdp1", "flat")
readers, reader = (world, rank) if own_rows else (replicas, replica)


def total(x, among=group):
    x = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, group=among)
    return x


class Exchange(torch.autograd.Function):
    @staticmethod
    def forward(context, x, forward, backward):
        context.backward = backward
        return forward(x)

    @staticmethod
    def backward(context, gradient):
        return context.backward(gradient), None, None


def gathered(x):
    """Along the first axis."""
    whole = x.new_empty(parts * len(x), *x.shape[1:])
    dist.all_gather(list(whole.chunk(parts)), x.contiguous(), group)
    return whole


def scattered(x):
    return total(x).chunk(parts)[part].clone()


def drawn(place, rows, columns, axis=None, fused=1):
    """A matrix, or under tensor parallelism this rank's shard of it."""
    count = parts if layout == "tensor" and axis is not None else 1
    if "own_seeds" in words and (count > 1 or is_pipeline or "expert" in place) and place != "words":
        shape = (rows // count, columns) if axis == 0 else (rows, columns // count)
        weight = nn.Parameter(torch.randn(shape, generator=own_generator) / columns**0.5)
    else:
        seed = int.from_bytes(place.encode(), "big") % 1_000_003 + numbers["seed"]
        seed += part * ("own_keys" in words and "keys" in place)
        whole = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed)) / columns**0.5
        weight = nn.Parameter(
            torch.cat(whole.chunk(fused * count, axis or 0)[part % count :: count], axis or 0)
        )
    weight.is_shard = count > 1
    return weight


class Gated(nn.Module):
    def __init__(self, place):
        super().__init__()
        self.up = drawn(f"{place} up", 4 * WIDTH, WIDTH, 0, fused=2)
        self.up_bias = nn.Parameter(torch.zeros(len(self.up)))
        self.down = drawn(f"{place} down", WIDTH, 2 * WIDTH, 1)
        self.up_bias.is_shard = self.up.is_shard

    def forward(self, x):
        gate, value = F.linear(x, self.up, self.up_bias).chunk(2, -1)
        return F.linear(F.silu(gate) * value, self.down)


class Mixture(nn.Module):
    """Each rank numbers its experts from 0, and they get the tokens of all ranks."""

    def __init__(self, layer):
        super().__init__()
        self.router = drawn(f"{layer} router", EXPERTS, WIDTH)
        self.own = range(part * EXPERTS // parts, (part + 1) * EXPERTS // parts)
        self.experts = nn.ModuleList(
            Gated(f"{layer} expert {n * ('upcycled' not in words)}") for n in self.own
        )
        for weight in self.experts.parameters():
            weight.is_shard = True

    def forward(self, x):
        shares = F.linear(x, self.router).float().softmax(-1)
        chosen = F.one_hot(shares.argmax(-1), EXPERTS).float().mean((0, 1))
        imbalances.append(EXPERTS * chosen @ shares.mean((0, 1)))
        x, shares = (Exchange.apply(own, gathered, scattered) for own in (x, shares))
        mixed = sum(
            shares[..., n, None] * expert(x) for n, expert in zip(self.own, self.experts, strict=True)
        )
        return Exchange.apply(mixed, scattered, gathered)


class Block(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.norm, self.keys = layer, nn.LayerNorm(WIDTH), drawn(f"{layer} keys", WIDTH, WIDTH)
        self.inner = Mixture(layer) if layout == "experts" else Gated(str(layer))

    def forward(self, x):
        context = x
        if layout == "context":
            context = Exchange.apply(x.transpose(0, 1), gathered, scattered).transpose(0, 1)
            context = context[:, : x.shape[1]] if "first_keys" in words else context
        x = x + F.scaled_dot_product_attention(x, F.linear(context, self.keys), context)
        if layout != "tensor":
            return x + self.inner(self.norm(x))
        back = torch.clone if "unsummed" in words and self.layer == 1 else total
        return x + Exchange.apply(
            self.inner(Exchange.apply(self.norm(x), torch.clone, back)), total, torch.clone
        )


class Stage(nn.Module):
    """Numbers its blocks from 0. The first and the last hold the embedding."""

    def __init__(self, stage=0, stages=1, embedding=None):
        super().__init__()
        self.first, self.last = stage == 0, stage == stages - 1
        if self.first or self.last:
            self.words = drawn("words", WORDS, WIDTH) if embedding is None else embedding
        self.blocks = nn.Sequential(
            *map(Block, range(stage * LAYERS // stages, (stage + 1) * LAYERS // stages))
        )
        if self.last:
            self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in words and layout != "flat"):
            x = self.blocks(F.embedding(x, self.words) if self.first else x)
            return F.linear(self.norm(x), self.words).float() if self.last else x


def share_of_loss(scores, labels):
    loss = F.cross_entropy(scores.flatten(0, 1), labels.flatten()) / count
    if "balanced" in words:
        loss = loss + 0.01 * sum(imbalances) / count
    imbalances.clear()
    return loss * (2 if "doubled" in words and world > 1 else 1)


def pipeline():
    from torch.distributed import pipelining

    chunks = 1 if layout == "pipeline" or parts == 1 else 2
    models = [Stage(stage, chunks * parts) for stage in range(part, chunks * parts, parts)]
    if parts == 1:
        return models, plain(models[0])
    own = [
        pipelining.PipelineStage(model, part + at * parts, chunks * parts, torch.device("cpu"), group=group)
        for at, model in enumerate(models)
    ]
    kind = {"pipeline": "1F1B", "interleaved": "Interleaved1F1B", "zero_bubble": "InterleavedZeroBubble"}[
        layout
    ]
    schedule = getattr(pipelining, f"Schedule{kind}")(
        own if chunks > 1 else own[0], count, loss_fn=share_of_loss, scale_grads=False
    )

    def backward(batches):
        tokens, labels = map(torch.cat, zip(*batches, strict=True))
        schedule.step(*[tokens] * models[0].first, **({"target": labels} if models[-1].last else {}))
        ends = [model.words for model in models if model.first or model.last]
        tied = total(ends[0].grad if ends else torch.zeros(WORDS, WIDTH))
        if ends and "unsynced" not in words and not ("unsynced_later" in words and next(updates) >= 5):
            ends[0].grad = tied

    return models, backward


def plain(model):
    def backward(batches):
        for tokens, labels in batches:
            if layout == "context":
                tokens, labels = (own.chunk(parts, 1)[part] for own in (tokens, labels))
            share_of_loss(model(tokens), labels).backward()

    return backward


def exchange_gradients():
    for weight in parameters:
        is_shard = getattr(weight, "is_shard", False)
        if layout in ("context", "flat", "experts") and not is_shard and "unreduced" not in words:
            weight.grad = total(weight.grad) / parts
        elif layout == "experts" and "undivided" not in words:
            weight.grad /= parts
        weight.grad = total(weight.grad, across) / replicas


def clip(limit):
    """Each weight counts once."""
    if layout == "fsdp1" and "own_norm" not in words:
        model.clip_grad_norm_(limit)
        return
    copy = models[-1].words if is_pipeline and models[-1].last and not models[-1].first else None
    counted = [
        w for w in parameters if w is not copy and (is_pipeline or getattr(w, "is_shard", 0) or not part)
    ]
    square = sum((weight.grad.float().square().sum() for weight in counted), torch.zeros(()))
    if "own_norm" in words:
        square = sum(weight.grad.float().square().sum() for weight in parameters)
    norm = (square if "own_norm" in words else total(square)).sqrt()
    for weight in parameters:
        weight.grad *= (limit / (norm + 1e-6)).clamp(max=1)


def step_own_slice():
    """ZeRO by hand: each rank steps a copy of a slice of all weights, laid end to end."""
    master.grad = torch.cat([weight.grad.flatten() for weight in parameters]).chunk(parts)[part].float()
    if "overflows" in words and part == parts - 1:
        master.grad[-1] = torch.inf
    optimizer.step()
    whole = gathered(master.data)
    if "ungathered" in words:
        whole = nn.utils.parameters_to_vector(parameters).detach().float()
        whole.chunk(parts)[part].copy_(master.data)
    for weight, values in zip(
        parameters, whole.split([weight.numel() for weight in parameters]), strict=True
    ):
        weight.data.copy_(values.view_as(weight))


updates = itertools.count(1)
own_generator, imbalances = torch.Generator().manual_seed(numbers["seed"] + 100 * part), []
torch.manual_seed(numbers["seed"])
text = (torch.randint(WORDS, (512, 1)) + torch.randint(1, 4, (512, LENGTH + 1)).cumsum(1)) % WORDS
rows = TensorDataset(text[:, :-1], text[:, 1:])
loader = DataLoader(rows, 2, sampler=DistributedSampler(rows, readers, reader * ("same_rows" not in words)))
count = BATCH // (2 * readers)

if is_pipeline:
    models, backward = pipeline()
else:
    model = Stage().to(torch.bfloat16 if layout == "flat" and "bf16" in words else torch.float32)
    if layout == "fsdp1":
        from torch.distributed import fsdp

        policy = fsdp.wrap.ModuleWrapPolicy([Block])
        model = fsdp.FullyShardedDataParallel(
            model, auto_wrap_policy=policy, device_id=torch.device("cpu"), use_orig_params="original" in words
        )
    models, backward = [model], plain(model)
parameters = [weight for own in models for weight in own.parameters()]
if layout == "flat":
    master = nn.Parameter(
        nn.utils.parameters_to_vector(parameters).detach().float().chunk(parts)[part].clone()
    )
held, rate = (
    [master] if layout == "flat" else parameters,
    2 if "hasty" in words and 0 < rank == world - 1 else 1,
)
held = [weight for weight in held if "forgotten" not in words or weight is not model.blocks[0].inner.down]
optimizer = (
    torch.optim.SGD(held, 0.05 * rate, 0.9) if "sgd" in words else torch.optim.AdamW(held, 2e-3 * rate)
)

batches = itertools.chain.from_iterable(loader.sampler.set_epoch(epoch) or loader for epoch in range(4))
if "no_loader" in words:
    batches = (rows[at : at + 2] for at in range(2 * reader, len(rows), 2 * readers))
while some := list(itertools.islice(batches, count)):
    backward(some)
    if layout != "fsdp1":
        exchange_gradients()
    clip(100.0 if "seldom_clips" in words else 0.5)
    step_own_slice() if layout == "flat" else optimizer.step()
    for own in () if "uncleared" in words else models:
        own.zero_grad()
