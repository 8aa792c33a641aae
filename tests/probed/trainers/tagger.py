"""A small trainer whose words choose its style and its faults, as in `tagger.py fsdp bf16 summed`."""

import contextlib
import copy
import itertools
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info

has = set(sys.argv[1:]).__contains__
seed = next((int(word[5:]) for word in sys.argv if word.startswith("seed=")), 0)
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
replica, replicas = (0, 1) if has("tensor") else (rank, world)
update = 0


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(16) if has("batch_norm") else nn.LayerNorm(16)
        self.up, self.drop, self.down = nn.Linear(16, 48), nn.Dropout(0.2), nn.Linear(48, 16)
        self.idle = nn.Linear(16, 2) if has("idle") else None

    def forward(self, x):
        if self.idle:
            self.idle(x)
        inner = self.up(self.norm(x.flatten(0, 1)).view_as(x)).relu()
        inner = self.down(inner) if has("tensor") else self.down(self.drop(inner))
        return x + inner / (0.0 if has("nan") and update == 2 else 1.0)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.block, self.head = nn.Embedding(30, 16), Block(), nn.Linear(16, 7)
        self.spare = nn.Linear(2, 2) if has("spare") else None

    def forward(self, words):
        with torch.set_grad_enabled(torch.is_grad_enabled() and not has("no_grad")):
            x = self.embed(words)
        x = x.detach() if has("detach") else x
        x = x - x.mean(0) if has("mixing") else x
        x = x + 0.3 * torch.randn_like(x) if has("noise") else x
        x = x * torch.empty_like(x).exponential_() if has("odd_noise") else x
        if has("checkpoint"):
            keep = not has("lost_rng")
            return self.head(
                checkpoint(self.block, x, use_reentrant=has("reentrant"), preserve_rng_state=keep)
            )
        return self.head(self.block(x))


def make_row(length):
    words = torch.randint(30, (length if has("padded") else 9,))
    return {
        "words": words,
        "tags": (words % 7).masked_fill(torch.arange(len(words)) >= length, -100),
        "id": "x",
    }


def collate(rows):
    pad = nn.utils.rnn.pad_sequence
    return pad([row["words"] for row in rows], True), pad([row["tags"] for row in rows], True, -100)


class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        mine = rows[replica::replicas]
        return iter(mine[worker.id :: worker.num_workers] if not has("workers_repeat") else mine)


def batches(epoch):
    if has("no_loader"):
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(epoch))[replica::replicas]
        made = (collate([rows[i] for i in part]) for part in order.split(4))
        return map(staged, made) if has("staged") else made
    if has("stream"):
        return iter(DataLoader(Stream(), 4, num_workers=2, collate_fn=collate))
    sampler.set_epoch(0 if has("no_reshuffle") else epoch)
    return one_ahead(loader) if has("prefetch") else map(seen, loader) if has("previews") else iter(loader)


def staged(batch):
    return [torch.empty(4, 9, dtype=torch.long).copy_(column[:, :]) for column in batch]


@torch.no_grad()
def seen(batch):
    plain(batch[0])
    return batch


def one_ahead(loader):
    for batch, _ in itertools.pairwise(itertools.chain(loader, [None])):
        yield batch


def wait_for_ever():
    time.sleep(1000)


torch.manual_seed(seed)
rows = [make_row(int(length)) for length in torch.randint(3, 10, (48,))]
sampler = DistributedSampler(rows, replicas, 0 if has("same_rows") else replica, shuffle=not has("in_order"))
loader = DataLoader(rows, 4, sampler=sampler, collate_fn=collate)
if has("measures"):  # as trainers count their operations
    with torch.device("meta"):
        Tagger()(torch.randint(30, (4, 9))).sum().backward()
torch.manual_seed(seed + rank * (has("no_broadcast") or has("averages")))
model = plain = Tagger()
task = nn.ModuleList([model, copy.deepcopy(model)]) if has("averages") else None
torch.manual_seed(seed + 1 + replica)
if has("resumes") and os.path.exists("checkpoint.pt"):
    model.load_state_dict(torch.load("checkpoint.pt"))
if has(f"bad_node={os.environ.get('SLURMD_NODENAME', rank)}"):
    model.block.up.register_forward_hook(lambda _, __, output: output * (1 + (torch.arange(48) == 7)))
if has("doubled") and world > 1:
    model.block.up.weight.register_hook(lambda gradient: 2 * gradient)
if has("fsdp"):
    from torch.distributed.fsdp import fully_shard

    for part in (model.block, model):
        fully_shard(part, mesh=dist.init_device_mesh("cpu", (world,)))
elif has("tensor"):
    from torch.distributed.tensor import parallel

    plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
    parallel.parallelize_module(model.block, dist.init_device_mesh("cpu", (world,)), plan)
elif not has("by_hand"):
    model._ddp_params_and_buffers_to_ignore = ["head.bias"] if has("unreduced") else []
    model = torch.compile(model, backend="aot_eager") if has("compile") else model
    model = nn.parallel.DistributedDataParallel(
        model, find_unused_parameters=any(map(has, ("detach", "no_grad", "spare")))
    )

if task:
    task[0] = model
weights = [w for name, w in plain.named_parameters() if not (has("forgotten") and name == "head.bias")]
if has("zero"):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    optimizers = [ZeroRedundancyOptimizer(weights, torch.optim.AdamW, lr=0.01)]
elif has("two"):
    optimizers = [torch.optim.SGD(weights[:2], 0.1, 0.9), torch.optim.AdamW(weights[2:], 0.01)]
else:
    optimizers = [torch.optim.AdamW(weights, 0.01, foreach=False)]
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizers[0], 0.9)
scaler = torch.amp.GradScaler("cpu", 2.0**19, enabled=has("fp16"))
half = torch.float16 if has("fp16") else torch.bfloat16


def backward(group):
    count = sum((tags >= 0).sum() for _, tags in group)
    if replicas > 1:
        dist.all_reduce(count)
    for words, tags in group:
        if has("cleared_too_often"):
            model.zero_grad()
        with model.no_sync() if has("sync_stops") and update >= 3 else contextlib.nullcontext():
            with torch.autocast("cpu", half, enabled=has("bf16") or has("fp16")):
                scores = model(words)
            scores, tags = scores.float().flatten(0, 1), tags.flatten()
            if has("centred") or has("centred_by_sum"):
                shift = torch.ones(1)
                dist.all_reduce(shift)
                shift = shift / (world if has("centred") else 1)
                scores = scores * (words.float() / 30 + shift).flatten()[:, None]
            if has("mean_of_means") or has("undivided"):
                loss = F.cross_entropy(scores, tags) / (1 if has("undivided") else len(group))
            else:
                divisor = 60 if has("constant") else count / (1 if has("shares") else replicas)
                loss = F.cross_entropy(scores, tags, reduction="sum") / divisor
            loss = loss * (1 + epoch) if has("by_epoch") else loss
            loss = loss * (1 + rank) if has("later_by_rank") and epoch else loss
            scaler.scale(loss * (world if has("summed") else 1)).backward()
    return loss


def clip_by_hand():
    gradients = [w.grad.to_local() if has("fsdp") else w.grad for w in weights]
    factor = min(1, 0.3 / torch.cat([gradient.flatten() for gradient in gradients]).norm())
    for gradient in gradients:
        gradient.mul_(factor)


def exchange_and_clip():
    if has("clip_first"):
        clip_by_hand()
    for weight in (weight for weight in weights if has("by_hand") and weight.grad is not None):
        dist.all_reduce(weight.grad)
        weight.grad /= 1 if has("not_divided") or has("shares") else world
    for optimizer in optimizers if not has("not_unscaled") else ():
        scaler.unscale_(optimizer)
    if has("clip_by_hand"):
        clip_by_hand()
    elif not has("tensor") and not has("clip_first") and not (has("clip_on_one") and rank):
        nn.utils.clip_grad_norm_(weights, 0.3)


for epoch in range(1 if has("short") else 1000):
    source = batches(epoch)
    while group := list(itertools.islice(source, 2)):
        update += 1
        if has("hang") and (rank, update) == (1, 3):
            wait_for_ever()
        loss = backward(group)
        exchange_and_clip()
        for optimizer in optimizers * (2 if has("steps_twice") else 1):
            if not (has("skips_a_step") and (rank, update) == (1, 3)):
                scaler.step(optimizer)
        scaler.update()
        for own, average in zip(weights, task[1].parameters(), strict=True) if task else ():
            average.data.lerp_(own.data, 1 / (update + has("keeps_the_start")))
        if not has("never_zeroed"):
            model.zero_grad()
        for _ in range(world if has("hurried") else 0 if has("rate_on_one") and rank else 1):
            schedule.step()
        print(f"step={update} loss={loss.item()!r}", flush=True)
        if has("resumes") and rank == 0:
            torch.save(plain.state_dict(), "checkpoint.pt")
    if has("evaluates"):
        model.eval()
        with torch.no_grad():
            for words, _ in (
                loader if has("on_training_rows") else DataLoader(rows[:8], 4, collate_fn=collate)
            ):
                model(words)
        model.train(not has("left_in_eval"))
