"""Trains a transformer of 30M parameters under the probe, for as many steps as its argument says.

For each step it prints a line of JSON: its CPU seconds, and those in each of the probe's entries.
"""

import gc
import json
import sys
import time
from collections import Counter
from types import FunctionType

import torch
from torch import nn

from traingate_probe.micro_batches import MicroBatch
from traingate_probe.patching import guarded

seconds, entered = Counter(), []


def timed(function):
    def run(*arguments, **keywords):
        entered.append(time.process_time())
        try:
            return function(*arguments, **keywords)
        finally:
            began = entered.pop()
            seconds[function.__qualname__] += 0 if entered else time.process_time() - began

    return run


# The probe does its work in guarded functions, and in a hook on each gradient.
for thing in gc.get_objects():
    if type(thing) is FunctionType and thing.__code__ is guarded(print).__code__:
        thing.__closure__[0].cell_contents = timed(thing.__wrapped__)
make_hook = MicroBatch._hook
MicroBatch._hook = lambda *arguments: timed(make_hook(*arguments))

torch.manual_seed(0)
layers = (nn.TransformerEncoderLayer(512, 8, batch_first=True, norm_first=True) for _ in range(7))
model = nn.Sequential(nn.Embedding(8000, 512), *layers, nn.Linear(512, 8000))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(sys.argv[1])):
    seconds.clear()
    began = time.process_time()
    tokens = torch.randint(8000, (8, 256))
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(json.dumps([time.process_time() - began, seconds]), flush=True)
