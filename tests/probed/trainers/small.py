"""A small classifier whose every habit, good or bad, is set by a word KEY=VALUE."""

import os
import sys

if __name__ == "__main__":
    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    given = dict(word.split("=") for word in sys.argv[1:])
    change = given.get("change", "")
    batch, pieces, seed = (
        int(given.get(key, usual)) for key, usual in (("batch", 16), ("pieces", 1), ("seed", 0))
    )
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    torch.manual_seed(0)
    rows = TensorDataset(torch.randn(96, 8), torch.randint(4, (96,)))
    torch.manual_seed(torch.seed() if change == "unseeded" else seed + (change == "seed"))
    model = nn.Sequential()
    model.add_module("renamed" if change == "renamed" else "first", nn.Linear(8, 32))
    model.add_module("norm", nn.BatchNorm1d(32) if change == "batch_norm" else nn.LayerNorm(32))
    model.add_module(
        "bend", nn.ReLU() if "relu" in given else nn.GELU("tanh" if change == "gelu" else "none")
    )
    model.add_module("last", nn.Linear(32, 4))
    if change == "doubled":
        model.norm.bias.register_hook(lambda gradient: 2 * gradient)
    decay = 0.1 if change == "decay" else 0.01
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=decay, fused=change == "fused")
    step = 0
    if "load" in given:
        saved = torch.load(given["load"])
        step = saved["step"]
        model.load_state_dict(saved["model"])
        if not (change == "moments_on_one_rank" and rank):
            optimizer.load_state_dict(saved["optimizer"])
    resumed_at, resumes = step, saved["resumes"] + 1 if step else 0
    if ranks > 1:
        dist.init_process_group("gloo")

    sampler = DistributedSampler(rows, ranks, rank, seed=rank * (change == "seed_by_rank"))
    loader = DataLoader(rows, batch // ranks, sampler=sampler)
    length = len(loader)
    for epoch in range(
        step // length, int(given.get("epochs", 10)) - (change == "drops_an_epoch" and resumes == 4)
    ):
        is_resumed = epoch == resumed_at // length and resumes
        sampler.set_epoch(
            0 if change == "no_reshuffle" or (change == "first_order" and is_resumed) else epoch
        )
        batches = list(sampler)
        skipped = 0 if change == "second_resume" and resumes == 2 else step % length
        loader.batch_sampler.sampler = batches[skipped * batch // ranks :] if is_resumed else sampler
        for features, classes in loader:
            for x, y in zip(features.chunk(pieces), classes.chunk(pieces), strict=True):
                with torch.autocast("cpu", enabled="bf16" in given):
                    loss = nn.functional.cross_entropy(model(x), y) * (
                        torch.nan if change == "nan" and step == 2 else 1
                    )
                (loss if change == "summed" else loss / pieces).backward()
            for name, parameter in model.named_parameters() if ranks > 1 else ():
                if (change, name) != ("unreduced", "norm.weight"):
                    dist.all_reduce(parameter.grad.div_(1 if change == "summed_ranks" else ranks))
            nn.utils.clip_grad_norm_(model.parameters(), 0.2 if change == "clip" else 0.3)
            optimizer.step()
            optimizer.zero_grad()
            if change == "shrinking" or (change == "hidden_state" and resumes):
                model.last.weight.data.mul_(0.999)
            step += 1
            if rank == 0 and step % int(given.get("every", 1000)) == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state | {"step": step, "resumes": resumes}, f"{given['out']}{step:03d}.pt")
        loader.batch_sampler.sampler = sampler
