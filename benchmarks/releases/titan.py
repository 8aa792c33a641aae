"""torchtitan's own trainer and debug model, on CPUs and made-up text. It takes torchtitan's flags.

FAULT=NAME in front of them plants one fault.
"""

import collections
import dataclasses
import random
import sys
import types
from unittest import mock

import torch
from datasets import Dataset

# Kernels that need Triton, and that this model does not use.
sys.modules["torchtitan.models.moe.kernels"] = mock.Mock()
sys.modules["torchtitan.experiments"] = mock.Mock(_supported_experiments=())

# torchtitan has no CPU device. It only asks the device about its memory.
torch._utils._get_available_device_type = lambda: "cpu"
torch.cpu.current_device = lambda: 0
torch.cpu.get_device_name = lambda _: "cpu"
torch.cpu.get_device_properties = lambda _: types.SimpleNamespace(total_memory=1)
torch.cpu.reset_peak_memory_stats = torch.cpu.empty_cache = lambda: None
torch.cpu.memory_stats = lambda _: collections.defaultdict(int)

from torchtitan import train  # noqa: E402

FLAGS = """
--model.name=llama3 --model.flavor=debugmodel --training.dataset=c4_test --training.seq_len=16
--training.local_batch_size=4 --training.steps=40 --training.mixed_precision_param=float32
--lr_scheduler.warmup_steps=2 --activation_checkpoint.mode=none --comm.trace_buf_size=0
"""


class Bytes:
    bos_id, eos_id, n_words = 1, 2, 2048

    def encode(self, text, **_):
        return list(text.encode())

    def get_vocab_size(self):
        return self.n_words


def text(_):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghij", k=5)) for _ in range(50)]
    return Dataset.from_dict({"text": [" ".join(chance.choices(words, k=20)) for _ in range(400)]})


def plant(fault, parts):
    """Each acts only where the model is split, as a real one would."""
    for part in parts:
        for name, parameter in part.named_parameters():
            mesh = getattr(parameter, "device_mesh", None)
            if fault == "tensor" and mesh and name == "layers.2.ffn_norm.weight":
                parameter.register_hook(unreduced)
        if fault == "fsdp" and hasattr(part, "set_gradient_divide_factor"):
            part.layers["3"].set_force_sum_reduction_for_comms(True)
            part.layers["3"].set_gradient_divide_factor(4.0)
        if fault == "pipeline" and part.tok_embeddings is None:
            part.register_forward_pre_hook(halve_what_is_sent_back)


def unreduced(gradient):
    """A partial sum is taken for the whole."""
    whole = [torch.distributed.tensor.Replicate()] * len(gradient.placements)
    return type(gradient).from_local(gradient.to_local(), gradient.device_mesh, whole)


def halve_what_is_sent_back(module, arguments):
    return (arguments[0] / 2 + arguments[0].detach() / 2, *arguments[1:])


fault = sys.argv.pop(1).removeprefix("FAULT=") if sys.argv[1:] and "FAULT=" in sys.argv[1] else ""
find_spec = train.train_spec_module.get_train_spec
train.train_spec_module.get_train_spec = lambda name: dataclasses.replace(
    find_spec(name), build_tokenizer_fn=lambda *_: Bytes()
)
data = sys.modules[find_spec("llama3").build_dataloader_fn.__module__]
data.DATASETS["c4_test"].loader = text
train.init_logger()
trainer = train.Trainer(train.ConfigManager().parse_args([*FLAGS.split(), *sys.argv[1:]]))
plant(fault, trainer.model_parts)
trainer.train()
