# torchtune's settings for a full fine-tuning with FSDP, on the files of tiny_llama.py.
output_dir: saves
tokenizer: {_component_: torchtune.models.llama2.llama2_tokenizer, path: model/tokenizer.model}
dataset: {_component_: torchtune.datasets.alpaca_dataset, source: json, data_files: data/rows.json, packed: false}
model:
  _component_: torchtune.models.llama2.llama2
  vocab_size: 64
  num_layers: 2
  num_heads: 2
  num_kv_heads: 2
  embed_dim: 32
  intermediate_dim: 64
  max_seq_len: 512
checkpointer:
  _component_: torchtune.training.FullModelHFCheckpointer
  checkpoint_dir: model
  checkpoint_files: [model.safetensors]
  output_dir: saves
  model_type: LLAMA2
resume_from_checkpoint: false
seed: null
shuffle: true
batch_size: 2
epochs: 1
max_steps_per_epoch: null
gradient_accumulation_steps: 2
optimizer: {_component_: torch.optim.AdamW, fused: true, lr: 2e-5}
loss: {_component_: torchtune.modules.loss.CEWithChunkedOutputLoss}
device: cpu
dtype: bf16
enable_activation_checkpointing: true
metric_logger: {_component_: torchtune.training.metric_logging.DiskLogger, log_dir: saves/logs}
