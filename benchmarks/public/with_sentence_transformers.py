"""Sentence Transformers' trainer on a tiny BERT, with its usual loss: other rows are the negatives."""

import json
import sys
from pathlib import Path

from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer
from sentence_transformers import SentenceTransformerTrainingArguments as Settings
from sentence_transformers.sentence_transformer import losses

model = SentenceTransformer("bert", device="cpu")
settings = Settings("output", use_cpu=True, max_steps=100, per_device_train_batch_size=8, report_to="none")
pairs = Dataset.from_dict(json.loads(Path("pairs.json").read_text()))
if "cached" in sys.argv:
    loss = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=4, gather_across_devices=True)
else:
    loss = losses.MultipleNegativesRankingLoss(model)
SentenceTransformerTrainer(model, settings, pairs, loss=loss).train()
