"""usage: with_doubled_layer.py N SCRIPT [ARGUMENTS]

Runs a trainer in which, on several ranks, backward doubles the gradient of its Nth linear layer's weight.
No output changes and the ranks agree, so only the comparison with one process can tell.
"""

import itertools
import os
import runpy
import sys

import torch

chosen, numbers, make = int(sys.argv[1]), itertools.count(), torch.nn.Linear.__init__


def make_linear(layer, *arguments, **keywords):
    make(layer, *arguments, **keywords)
    if next(numbers) == chosen and int(os.environ["WORLD_SIZE"]) > 1:
        linear = torch.nn.functional.linear
        layer.forward = lambda x: linear(x, 2 * layer.weight - layer.weight.detach(), layer.bias)


torch.nn.Linear.__init__ = make_linear
del sys.argv[:2]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
