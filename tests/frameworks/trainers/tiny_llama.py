"""Writes instructions, and a tiny Llama with random weights, into the current folder."""

import json
import random
from pathlib import Path

import sentencepiece
import torch
from safetensors.torch import save_file

random.seed(0)
torch.manual_seed(0)
words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
said = [random.choices(words, k=random.randint(3, 9)) for _ in range(256)]
rows = [{"instruction": "Reverse", "input": " ".join(one), "output": " ".join(one[::-1])} for one in said]
for folder in ("data", "model"):
    Path(folder).mkdir()
Path("data/rows.json").write_text(json.dumps(rows))
Path("data/dataset_info.json").write_text(json.dumps({"rows": {"file_name": "rows.json"}}))
sentences = (" ".join(row.values()) for row in rows)
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=sentences,
    model_prefix="model/tokenizer",
    vocab_size=64,
    model_type="bpe",
    minloglevel=2,
)
config = {"model_type": "llama", "vocab_size": 64, "hidden_size": 32, "intermediate_size": 64}
config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
Path("model/config.json").write_text(json.dumps(config))
Path("model/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer"}))
layer = {f"self_attn.{name}_proj": (32, 32) for name in "qkvo"}
layer |= {"mlp.gate_proj": (64, 32), "mlp.up_proj": (64, 32), "mlp.down_proj": (32, 64)}
layer |= {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
shapes = {f"model.layers.{at}.{name}": shape for at in range(2) for name, shape in layer.items()}
shapes |= {"model.embed_tokens": (64, 32), "model.norm": (32,), "lm_head": (64, 32)}
weights = {f"{name}.weight": torch.randn(shape) / 8 + (len(shape) == 1) for name, shape in shapes.items()}
save_file(weights, "model/model.safetensors", {"format": "pt"})
