"""A classifier under DeepSpeed's ZeRO, on CPUs."""

import argparse
import os

os.environ.setdefault("DS_ACCELERATOR", "cpu")

import deepspeed
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--stage", type=int, default=2)
parser.add_argument("--offload", action="store_true", help="keep the optimizer on the host")
parser.add_argument("--bf16", action="store_true", help="and accumulate gradients in float32")
parser.add_argument("--own-boundary", action="store_true", help="step once an update, as Accelerate does")
options = parser.parse_args()
BATCH, MICRO_BATCH = 32, 4

# Else DeepSpeed compiles an all-reduce of its own.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
torch.distributed.init_process_group("gloo")
accumulate = BATCH // (MICRO_BATCH * torch.distributed.get_world_size())
torch.manual_seed(0)
features = torch.randn(1024, 16)
rows = TensorDataset(features.bfloat16() if options.bf16 else features, features[:, :4].argmax(1))
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 4))
configuration = {
    "train_micro_batch_size_per_gpu": MICRO_BATCH,
    "gradient_accumulation_steps": accumulate,
    "gradient_clipping": 1.0,
    "bf16": {"enabled": options.bf16},
    "data_types": {"grad_accum_dtype": "fp32"},
    "zero_force_ds_cpu_optimizer": False,
    "zero_optimization": {
        "stage": options.stage,
        "reduce_bucket_size": 10_000,
        "allgather_bucket_size": 10_000,
        "offload_optimizer": {"device": "cpu" if options.offload else "none"},
    },
}
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=configuration)

for number, (x, y) in enumerate(DataLoader(rows, MICRO_BATCH, sampler=DistributedSampler(rows)), 1):
    is_last = number % accumulate == 0
    if options.own_boundary:
        engine.set_gradient_accumulation_boundary(is_last)
    engine.backward(nn.functional.cross_entropy(engine(x).float(), y))
    if is_last or not options.own_boundary:
        with torch.no_grad():  # Some releases gather into a view, which gloo refuses otherwise.
            engine.step()
