"""A gated convolutional language model with tied embeddings, as DeepSpeed's PipelineModule."""

import argparse

import deepspeed
import torch
import torch.nn.functional as F
from deepspeed.pipe import LayerSpec, PipelineModule, TiedLayerSpec
from torch import nn


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.conv = nn.LayerNorm(24), nn.Conv1d(24, 48, 3)

    def forward(self, x):
        return x + F.glu(self.conv(F.pad(self.norm(x).mT, (2, 0))), 1).mT


def head(embedding, x):
    return F.linear(x, embedding.weight) / 5


parser = argparse.ArgumentParser()
parser.add_argument("--stages", type=int, default=1)
parser.add_argument("--fault", choices=["tied"])
args = parser.parse_args()
deepspeed.init_distributed("gloo")
torch.manual_seed(0)
data = [(text[:-1], text[1:]) for text in (torch.rand(512, 13) ** 2 * 60).long()]
layers = [
    TiedLayerSpec("words", nn.Embedding, 60, 24),
    *(LayerSpec(Gated) for _ in range(3)),
    LayerSpec(nn.LayerNorm, 24),
]
model = PipelineModule(
    [*layers, TiedLayerSpec("words", nn.Embedding, 60, 24, forward_fn=head)],
    num_stages=args.stages,
    loss_fn=lambda logits, labels: F.cross_entropy(logits.mT, labels),
    partition_method="uniform",
    seed_layers=True,
    seed_fn=torch.manual_seed,
)
if args.fault == "tied":
    model.get_tied_weights_and_groups = list
config = {
    "train_batch_size": 16,
    "train_micro_batch_size_per_gpu": 4,
    "gradient_clipping": 0.0,
    "steps_per_print": 1000,
}
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config, training_data=data)
for step in range(30):
    loss = engine.train_batch()
    if engine.global_rank == 0:
        print(f"step {step} loss {loss.item():.6f}")
