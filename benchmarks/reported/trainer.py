"""usage: trainer.py BUG [CHECKPOINT]

An ordinary trainer, in which BUG re-enacts one public report of run.py's. `none` is the healthy one.
"""

import math
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BUG, *RESUME = sys.argv[1:]
EPOCHS, PIECES = 12, 2
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()


class Average:
    def __init__(self, model):
        self.updates = 0
        self.shadow = {name: weight.detach().clone() for name, weight in model.named_parameters()}

    def follow(self, model):
        self.updates += 1
        decay = min(0.999, (1 + self.updates) / (10 + self.updates))
        for name, weight in model.named_parameters():
            self.shadow[name].lerp_(weight.detach(), 1 - decay)


def rows(count):
    features = torch.randn(count, 10)
    return TensorDataset(features, (features[:, :5] + features[:, 5:]).argmax(1))


def make_schedule():
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 0.55 + 0.45 * math.cos(done / 4))


@torch.no_grad()
def validate():
    model.eval()
    sums = {name: torch.zeros(()) for name in ("loss", "correct", "rows")}
    for features, classes in DataLoader(held_out, 6, sampler=range(rank, len(held_out), ranks)):
        scores = model(features)
        sums["loss"] += nn.functional.cross_entropy(scores, classes, reduction="sum")
        sums["correct"] += (scores.argmax(1) == classes).sum()
        sums["rows"] += len(classes) * (ranks if BUG == "denominator" and rank else 1)
        for total in sums.values() if BUG == "reduced_each_batch" else ():
            dist.all_reduce(total)
    names = ["correct", "loss", "rows"] if BUG == "other_keys" and rank else list(sums)
    for name in names if BUG not in ("reduced_each_batch", "not_gathered") else ():
        dist.all_reduce(sums[name])
    model.train()
    return f"val loss: {sums['loss'] / sums['rows']:.4f}  val acc: {sums['correct'] / sums['rows']:.3f}"


torch.manual_seed(3)
training, held_out = rows(128), rows(48)
model = nn.Sequential(nn.Linear(10, 24), nn.SiLU(), nn.Dropout(0.2), nn.Linear(24, 5))
wrapped, average = nn.parallel.DistributedDataParallel(model), Average(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
schedule, first = make_schedule(), 0
torch.manual_seed(4 + rank * (BUG != "same_dropout"))

for path in RESUME:
    saved = torch.load(path)
    first, average.shadow = saved["epoch"], saved["shadow"]
    model.load_state_dict(saved["model"])
    if BUG != "optimizer_dropped":
        optimizer.load_state_dict(saved["optimizer"])
    if BUG == "rate_reset":
        schedule = make_schedule()
        schedule.last_epoch = first
    elif BUG != "schedule_not_saved":
        schedule.load_state_dict(saved["schedule"])
    if BUG != "decay_reset":
        average.updates = saved["updates"]
    torch.set_rng_state(saved["generators"][rank % len(saved["generators"])])

sampler = DistributedSampler(training)
loader = DataLoader(training, 8, sampler=sampler)
for epoch in range(first, EPOCHS):
    sampler.set_epoch(epoch)
    for index, (features, classes) in enumerate(loader, 1):
        is_last = index % PIECES == 0
        if BUG != "late_sync_flag":
            wrapped.require_backward_grad_sync = is_last
        loss = nn.functional.cross_entropy((model if BUG == "unwrapped" else wrapped)(features), classes)
        wrapped.require_backward_grad_sync = is_last
        (loss / PIECES).backward()
        if is_last or BUG == "clipped_each_piece":
            nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        if is_last:
            optimizer.step()
            optimizer.zero_grad()
            average.follow(model)
    schedule.step()
    report, generators = validate(), [None] * ranks
    dist.all_gather_object(generators, torch.get_rng_state())
    if rank == 0:
        print(f"Epoch {epoch + 1}/{EPOCHS}  {report}")
        state = {"model": model, "optimizer": optimizer, "schedule": schedule}
        state = {name: part.state_dict() for name, part in state.items()} | vars(average)
        Path("runs").mkdir(exist_ok=True)
        torch.save(state | {"epoch": epoch + 1, "generators": generators}, f"runs/epoch{epoch + 1}.pth")
