"""usage: start.py CHANGE,CHANGE [NAME=VALUE ...] SCRIPT-OR-MODULE [ARGUMENTS]

Runs a public trainer whose files are as published. A change is a function of this file: either something
that a CPU needs, or a planted fault. Faults act only on several ranks. $WORLD_SIZE is filled in.
"""

import itertools
import os
import runpy
import sys
import types

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def wraps(owner, name):
    """Puts the decorated function in the place of owner.name. Its first argument is what stood there."""

    def replace(new):
        old = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **keywords: new(old, *arguments, **keywords))

    return replace


def fault(plant):
    return plant if RANKS > 1 else lambda: None


def torchvision():
    """PyPI's torchvision is built for CUDA. Beside a CPU's PyTorch it needs these declared."""
    for name in ("nms", "qnms") if torch.__version__.endswith("+cpu") else ():
        torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float overlap) -> Tensor")


def no_device_ids():
    @wraps(DistributedDataParallel, "__init__")
    def _(make, *arguments, device_ids=None, **keywords):
        make(*arguments, **keywords)


def cuda_means_cpu():
    """For a trainer that names a GPU whenever it has a rank."""
    torch.cuda.set_device = lambda device: None
    torch.Tensor.pin_memory = lambda tensor: tensor
    for owner in (torch.Tensor, torch.nn.Module):

        @wraps(owner, "to")
        def _(move, moved, *arguments, **keywords):
            if arguments and isinstance(arguments[0], str) and arguments[0].startswith("cuda"):
                return moved
            return move(moved, *arguments, **keywords)


def gloo():
    """For a trainer that joins its ranks only on GPUs."""
    if "RANK" in os.environ:
        dist.init_process_group("gloo")


def futures():
    """Gloo gives no future for a collective on one flat tensor. This waits, and gives a finished one."""
    for name in ("reduce_scatter_tensor", "all_gather_into_tensor"):

        @wraps(dist, name)
        def _(collective, *arguments, async_op=False, **keywords):
            collective(*arguments, **keywords)
            future = torch.futures.Future()
            future.set_result(None)
            return types.SimpleNamespace(get_future=lambda: future)


def generated_cifar():
    from torchvision.datasets import cifar

    cifar.check_integrity = lambda *_: True


@fault
def one_order():
    """Every epoch has the order of the first."""
    torch.utils.data.DistributedSampler.set_epoch = lambda sampler, epoch: None


@fault
def one_seed():
    """The seed leaves out the rank, so the ranks draw the same rows."""

    @wraps(torch, "manual_seed")
    def _(seed, number):
        return seed(number - RANK)


@fault
def clipped_on_one_rank():
    """Only rank 0 clips."""

    @wraps(torch.nn.utils, "clip_grads_with_norm_")
    def _(clip, parameters, limit, *arguments, **keywords):
        return clip(parameters, float("inf") if RANK else limit, *arguments, **keywords)


@fault
def unexchanged_tensor():
    """DDP leaves out one matrix."""

    @wraps(DistributedDataParallel, "__init__")
    def _(make, wrapper, module, *arguments, **keywords):
        matrices = [name for name, tensor in module.named_parameters() if tensor.dim() == 2]
        wrapper._set_params_and_buffers_to_ignore_for_model(module, [matrices[len(matrices) // 2]])
        make(wrapper, module, *arguments, **keywords)


@fault
def unexchanged_stacks():
    """The optimizer's reduce-scatter of stacked matrices gives each rank its own gradient."""

    @wraps(dist, "reduce_scatter_tensor")
    def _(scatter, output, whole, **keywords):
        work = scatter(output, whole, **keywords)
        if whole.dim() == 3:
            output.copy_(whole.chunk(RANKS)[RANK])
        return work


@fault
def summed():
    """DDP sums the gradients."""

    def add(state, bucket):
        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])

    @wraps(DistributedDataParallel, "__init__")
    def _(make, wrapper, *arguments, **keywords):
        make(wrapper, *arguments, **keywords)
        wrapper.register_comm_hook(None, add)


@fault
def divided_twice():
    """The exchange averages, and the trainer divides by the ranks again."""

    @wraps(dist, "all_reduce")
    def _(reduce, tensor, op):
        reduce(tensor, op)
        tensor /= RANKS


@fault
def doubled_layer():
    """Backward doubles the gradient of the first linear layer's weight. No output changes."""
    numbers, linear = itertools.count(), torch.nn.functional.linear

    @wraps(torch.nn.Linear, "__init__")
    def _(make, layer, *arguments, **keywords):
        make(layer, *arguments, **keywords)
        if next(numbers) == 0:
            layer.forward = lambda x: linear(x, 2 * layer.weight - layer.weight.detach(), layer.bias)


@fault
def never_zeroed():
    """Gradients are kept from one update to the next."""
    torch.optim.Optimizer.zero_grad = lambda optimizer, set_to_none=True: None


@fault
def shrinking():
    """AdamW also shrinks every weight by 1% a step."""

    @wraps(torch.optim.AdamW, "step")
    def _(step, optimizer, closure=None):
        step(optimizer, closure)
        for group in optimizer.param_groups:
            for weight in group["params"]:
                weight.data.mul_(0.99)


if __name__ == "__main__":
    changes, *sys.argv = [os.path.expandvars(word) for word in sys.argv[1:]]
    while "=" in sys.argv[0]:
        os.environ.update([sys.argv.pop(0).split("=", 1)])
    for change in filter(None, changes.split(",")):
        globals()[change]()
    if sys.argv[0].endswith(".py"):
        sys.path[:1] = [os.path.dirname(os.path.abspath(sys.argv[0])), os.getcwd()]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.path[0] = os.getcwd()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
