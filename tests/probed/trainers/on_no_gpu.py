"""A trainer with stand-ins for what only a GPU does. Each word of its command turns one on."""

import sys

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

on_device = WeakIdKeyDictionary()  # storages that derive from the weights
events = []


def tensors(thing):
    return [one for one in tree_leaves(thing) if isinstance(one, torch.Tensor)]


def is_on_device(thing):
    return any(one.untyped_storage() in on_device for one in tensors(thing))


class Device(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        if is_on_device(arguments):
            on_device.update({one.untyped_storage(): True for one in tensors(result)})
            events.extend("w" * isinstance(result, (bool, int, float)))
        return result


def waiting(read):
    def wait(tensor):
        if not is_on_device(tensor):
            return read(tensor)
        events.append("w")
        on_device.pop((copy := tensor.clone()).untyped_storage())
        return read(copy)

    return wait


def update():
    for _ in range(2):
        loss = model(torch.randn(4, 8)).square().mean() / 2
        events.append("f")
        loss.backward()
        events.append("b")
    optimizer.step()
    optimizer.zero_grad()


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
if "marked" in sys.argv:  # as Transformer Engine does, though nothing is sharded
    model[0].weight.tensor_model_parallel = model[2].weight.tensor_model_parallel = True
if "graph" in sys.argv:
    base = torch.cuda.CUDAGraph.__base__
    base.capture_begin = base.capture_end = lambda *_, **__: None
    graph = object.__new__(torch.cuda.CUDAGraph)
    graph._tracker = None
    update()
    graph.capture_begin()
    update() if "backward" in sys.argv else model(torch.ones(4, 8))
    graph.capture_end()
if "waits" in sys.argv:
    on_device.update({one.untyped_storage(): True for one in model.parameters()})
    torch.Tensor.cpu, torch.Tensor.tolist = waiting(torch.Tensor.cpu), waiting(torch.Tensor.tolist)
    Device().__enter__()
for _ in range(8):
    update()
    print("".join(events), flush=True)
    events.clear()
