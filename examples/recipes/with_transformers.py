"""Transformers' Trainer on a tiny Llama with dropout. It takes the usual flags of TrainingArguments."""

import torch
from transformers import HfArgumentParser, LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(use_cpu=True, max_steps=100, learning_rate=1e-3, report_to="none", disable_tqdm=True)
(settings,) = parser.parse_args_into_dataclasses()

torch.manual_seed(0)
tokens = torch.randint(64, (96, 16))
labels = tokens.masked_fill(torch.arange(16) >= torch.randint(4, 17, (96, 1)), -100)
rows = [{"input_ids": row, "labels": wanted} for row, wanted in zip(tokens, labels, strict=True)]
shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=64, attention_dropout=0.1, use_cache=False, **shape))
Trainer(model, settings, train_dataset=rows).train(settings.resume_from_checkpoint)
