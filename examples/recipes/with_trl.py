"""TRL's preference training on a tiny Llama: with_trl.py DPO|ORPO, then the usual flags."""

import copy
import random
import sys

import torch
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import HfArgumentParser, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

method = sys.argv[1]
parser = HfArgumentParser(getattr(trl, f"{method}Config"))
parser.set_defaults(use_cpu=True, bf16=False, max_steps=100, learning_rate=1e-3)
parser.set_defaults(report_to="none", disable_tqdm=True)
(settings,) = parser.parse_args_into_dataclasses(sys.argv[2:])

words = [f"w{number}" for number in range(28)]
special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
vocabulary = {word: index for index, word in enumerate([*special.values(), *words])}
splitter = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=splitter, **special)

random.seed(0)
columns = ("prompt", "chosen", "rejected")
rows = [{column: " " + " ".join(random.choices(words, k=4)) for column in columns} for _ in range(96)]

torch.manual_seed(0)
shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), use_cache=False, **shape))
frozen = {"ref_model": copy.deepcopy(model)} if method == "DPO" else {}
trainer = getattr(trl, f"{method}Trainer")(
    model, args=settings, train_dataset=Dataset.from_list(rows), processing_class=tokenizer, **frozen
)
trainer.train(settings.resume_from_checkpoint)
