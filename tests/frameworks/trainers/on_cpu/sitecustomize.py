"""What frameworks made for GPUs need on a CPU. With PLANTED set, rank 1 also triples its loss."""

import os
from importlib.machinery import SourceFileLoader


def torch(module):
    for name in ("nms", "qnms"):  # PyPI builds torchvision for CUDA.
        module.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    backward = module.Tensor.backward
    if "PLANTED" in os.environ and os.environ.get("RANK") == "1":
        module.Tensor.backward = lambda loss, *given, **named: backward(3 * loss, *given, **named)


def torchaudio(module):
    module._load_lib = lambda name: False


def accelerate(module):
    """It shards only over GPUs."""
    usual = module.PartialState._prepare_backend
    os.environ.update(ACCELERATE_TORCH_DEVICE="cpu", ACCELERATE_BYPASS_DEVICE_MAP="true")

    def backend(state, cpu=False, *rest):
        is_plain = cpu or "LOCAL_RANK" not in os.environ
        return usual(state, cpu, *rest) if is_plain else ("gloo", module.DistributedType.MULTI_GPU)

    module.PartialState._prepare_backend = backend


def deepspeed(module):
    module.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would compile an all-reduce.


def torchtune(module):
    module.get_memory_stats = lambda **_: {}
    module.cleanup_before_training = module.log_memory_stats = lambda *_, **__: None


def run_and_patch(loader, module, run=SourceFileLoader.exec_module):
    run(loader, module)
    if patch := PATCHES.get(module.__name__):
        patch(module)


PATCHES = {
    "torch": torch,
    "torchaudio._extension.utils": torchaudio,
    "accelerate.state": accelerate,
    "deepspeed": deepspeed,
    "torchtune.training": torchtune,
}
SourceFileLoader.exec_module = run_and_patch
