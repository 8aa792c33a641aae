"""A small language model on a GPU, whose words choose its style and its faults: `on_gpu.py bf16 flash`."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

has = set(sys.argv[1:]).__contains__
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cuda", rank % torch.cuda.device_count())
torch.cuda.set_device(device)
if torch.cuda.device_count() < world:  # NCCL lets ranks share a GPU if it takes them for different hosts.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
dist.init_process_group("nccl" if has("nccl") else "gloo")
if has("tf32"):
    torch.backends.fp32_precision = "tf32"
WORDS, WIDTH, LENGTH = 96, 128, 32


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WORDS)
        self.mix = nn.Conv1d(WIDTH, WIDTH, 1) if has("conv") else nn.Identity()

    def forward(self, words):
        x = self.mix(self.embed(words).mT).mT
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION) if has("flash") else contextlib.nullcontext():
            attended = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, is_causal=True)
        return self.head(F.gelu(x + attended.transpose(1, 2).flatten(2)))


torch.manual_seed(0)
words = torch.randint(WORDS, (512, LENGTH))
labels = words.roll(1, 1).masked_fill(torch.arange(LENGTH) >= torch.randint(4, LENGTH, (512, 1)), -100)
rows = TensorDataset(words, labels)
loader = DataLoader(rows, 8, sampler=DistributedSampler(rows), pin_memory=True)
model = plain = Model().to(device)
if has("fsdp"):
    torch.distributed.fsdp.fully_shard(model)
else:
    model = nn.parallel.DistributedDataParallel(model)
model = torch.compile(model) if has("compile") else model
optimizer = torch.optim.AdamW(plain.parameters(), 1e-3, fused=has("fused"))
scaler = torch.amp.GradScaler("cuda", 2.0**20, enabled=has("fp16"))
half = torch.float16 if has("fp16") else torch.bfloat16
torch.manual_seed(1 + rank)

for words, labels in loader:
    words, labels = words.to(device, non_blocking=True), labels.to(device, non_blocking=True)
    count = (labels >= 0).sum()
    if not has("own_count"):
        dist.all_reduce(count)
        count = count / world
    if has("full") and len(words) > 8:
        torch.empty(2**45, device=device)
    with torch.autocast("cuda", half, enabled=has("bf16") or has("fp16")):
        loss = F.cross_entropy(model(words).flatten(0, 1), labels.flatten(), reduction="sum") / count
    scaler.scale(loss).backward()
    before = plain.head.weight.detach().clone()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    if has("overstep") and world > 1:
        plain.head.weight.data += plain.head.weight.data - before
