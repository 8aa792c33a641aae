"""A trainer with evaluation, averaged weights and checkpoints. Each word is a habit or a fault."""

import contextlib
import copy
import os
import sys

if __name__ == "__main__":
    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    given = dict(word.partition("=")[::2] for word in sys.argv[1:])
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            norm = nn.BatchNorm1d(16) if "batch_norm" in given else nn.Identity()
            self.layers = nn.Sequential(nn.Linear(6, 16), norm, nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 3))
            self.register_buffer("centre", torch.zeros(6))
            self.generator = torch.get_rng_state()

        def forward(self, x):
            if "own_generator" not in given or not self.training:
                return self.layers(x - self.centre)
            with torch.random.fork_rng():  # as Megatron does, but no checkpoint holds it
                torch.set_rng_state(self.generator)
                result, self.generator = self.layers(x - self.centre), torch.get_rng_state()
            return result

    torch.manual_seed(0)
    rows, test_rows = (
        TensorDataset(torch.randn(count, 6), torch.randint(3, (count,)))
        for count in (int(given.get("rows", 24)), 13)
    )
    model = Net()
    average = copy.deepcopy(model).requires_grad_(False)
    wrapped = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    torch.manual_seed(1 + rank * ("same_seed" not in given))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "average": average}
    first_epoch = 0
    if "load" in given:
        saved = torch.load(given["load"])
        first_epoch = saved["epoch"]
        if given.get("forget") == "buffers":
            saved["model"]["centre"].zero_()
        for name in parts.keys() - {given.get("forget")}:
            if name != "optimizer" or "moments_only_here" not in given or len(saved["generators"]) == ranks:
                parts[name].load_state_dict(saved[name])
        if len(saved["generators"]) == ranks and given.get("forget") != "generator":
            torch.set_rng_state(saved["generators"][rank])

    @torch.no_grad()
    def evaluate():
        padded = DistributedSampler(test_rows, shuffle=False)
        shard = padded if "padded" in given else range(rank, len(test_rows), ranks)
        totals = torch.zeros(2)
        model.train("evaluates_in_training" in given)
        if "swaps" in given:
            model.load_state_dict(average.state_dict())
        if "reseeds" in given:
            torch.manual_seed(rank)
        for x, y in DataLoader(test_rows, 4, sampler=shard):
            x = x - x.mean(0) if "by_batch" in given else x
            totals += torch.tensor([nn.functional.cross_entropy(model(x), y, reduction="sum"), len(x)])
        model.train()
        if "own_shard" not in given:
            dist.all_reduce(totals)
        return (totals[0] / totals[1]).item()

    sampler = DistributedSampler(rows, seed=rank * ("own_shuffle" in given))
    loader = DataLoader(rows, 4, sampler=sampler, generator=torch.Generator())
    with torch.autocast("cpu", enabled=False) if "stale" in given else contextlib.nullcontext():
        for epoch in range(first_epoch, 50):
            if "one_order" not in given:
                sampler.set_epoch(epoch)
            for x, y in loader:
                noisy = x + torch.randn_like(x) if "noise" in given else x
                for piece, labels in zip(noisy.chunk(2), y.chunk(2), strict=True):
                    with torch.autocast("cpu", enabled="bf16" in given):
                        loss = nn.functional.cross_entropy(wrapped(piece), labels) / 2
                    loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                for _ in range(1 + ("hasty" in given)):
                    schedule.step()
                if "centre" in given:
                    mean = x.mean(0)
                    if given["centre"] != "own":
                        dist.all_reduce(mean.div_(ranks))
                    model.centre.lerp_(mean, 0.1)
                for old, new in zip(average.parameters(), model.parameters(), strict=True):
                    old.lerp_(new.detach(), 0.2)
            name = given.get("label", "test_loss")
            line = f"epoch {epoch} loss {loss.item():.6f}, {name} {evaluate():.6f}"
            generators = [None] * ranks
            dist.all_gather_object(generators, torch.get_rng_state())
            if rank == 0:
                print(line)
                os.makedirs(folder := given.get("out", "saved"), exist_ok=True)
                state = {name: part.state_dict() for name, part in parts.items()}
                path = f"{folder}/{given.get('file', epoch)}.pt"
                torch.save(state | {"epoch": epoch + 1, "generators": generators}, path)
