# Silent training bugs that were released, each with a release that fixes it. The phases are model-labelled.
# A pair with no `battery` is tried with `traingate audit` alone. One with it runs the named suites of that battery.
# `first_try` says whether the bug was caught before anything was changed for it.
mean_of_means:
  bug: Micro-batches weigh alike, however many labels they hold
  report: https://github.com/huggingface/transformers/issues/24725
  bad: transformers==4.45.2 accelerate==1.1.1
  fixed: transformers==4.47.1 accelerate==1.2.1
  trainer: &llama ../../examples/recipes/with_transformers.py
  arguments: --output_dir=output --gradient_accumulation_steps=2
  ranks: 1
  phase: gradient
  first_try: used in development
mean_of_ranks:
  bug: Ranks weigh alike, however many labels they hold
  report: https://github.com/huggingface/transformers/issues/39392
  bad: transformers==4.53.3 accelerate==1.10.1
  fixed: transformers==4.54.1 accelerate==1.10.1
  trainer: *llama
  arguments: --output_dir=output
  ranks: 2
  phase: gradient
  first_try: caught
undivided_loss:
  bug: A model's own mean loss is summed over micro-batches
  report: https://github.com/huggingface/transformers/pull/35438
  bad: transformers==4.47.1 accelerate==1.2.1
  fixed: transformers==4.48.3 accelerate==1.2.1
  trainer: regression.py
  arguments: --output_dir=output
  ranks: 1
  suites: [audit, parity]
  battery: &accumulating
    batch: 16
    flags: {micro_batch: --per_device_train_batch_size, accumulation: --gradient_accumulation_steps}
  phase: gradient
  first_try: caught
short_last_group:
  bug: An epoch's short last group of micro-batches is divided by the full count
  report: https://github.com/huggingface/transformers/pull/39659
  bad: transformers==4.54.1 accelerate==1.10.1
  fixed: transformers==4.55.0 accelerate==1.10.1
  trainer: regression.py
  arguments: --output_dir=output --rows=56
  ranks: 1
  suites: [audit, parity]
  battery: *accumulating
  phase: gradient
  first_try: caught; known at design
dpo_accumulation:
  bug: DPO's loss is summed over micro-batches
  report: https://github.com/huggingface/trl/pull/2615
  bad: trl==0.13.0 transformers==4.48.3 accelerate==1.2.1 datasets==3.6.0
  fixed: trl==0.14.0 transformers==4.48.3 accelerate==1.2.1 datasets==3.6.0
  trainer: &preferences ../../examples/recipes/with_trl.py
  arguments: DPO --output_dir=output
  ranks: 1
  suites: [audit, parity]
  battery: *accumulating
  phase: gradient
  first_try: caught; known at design
orpo_accumulation:
  bug: ORPO's loss is summed over micro-batches
  report: https://github.com/huggingface/trl/pull/3716
  bad: trl==0.19.1 transformers==4.52.4 accelerate==1.10.1 datasets==3.6.0
  fixed: trl==0.20.0 transformers==4.53.3 accelerate==1.10.1 datasets==3.6.0
  trainer: *preferences
  arguments: ORPO --output_dir=output
  ranks: 1
  suites: [audit, parity]
  battery: *accumulating
  phase: gradient
  first_try: caught; known at design
static_graph:
  bug: With manual optimisation and a static graph, gradients are never exchanged
  report: https://github.com/Lightning-AI/pytorch-lightning/issues/18086
  bad: lightning==2.5.5
  fixed: lightning==2.6.6
  trainer: manual_optimisation.py
  ranks: 2
  phase: reduction
  first_try: used in development
fabric_step:
  bug: Under Fabric, training_step bypasses DDP
  report: https://github.com/Lightning-AI/pytorch-lightning/issues/16856
  bad: pytorch-lightning==2.0.1 setuptools==79.0.1
  fixed: pytorch-lightning==2.0.2 setuptools==79.0.1
  trainer: fabric_loop.py
  ranks: 2
  phase: reduction
  first_try: caught
same_shuffle:
  bug: On several ranks, every epoch has the same order
  report: https://github.com/huggingface/accelerate/issues/2157
  bad: accelerate==0.24.1
  fixed: accelerate==0.25.0
  trainer: shuffled_loop.py
  ranks: 2
  phase: data
  first_try: used in development
second_epoch_resume:
  bug: A resume inside the second epoch takes the first epoch's order
  report: https://github.com/huggingface/accelerate/pull/4071
  bad: transformers==4.57.1 accelerate==1.14.0
  fixed: transformers==4.57.1 accelerate==1.15.0
  trainer: *llama
  arguments: --output_dir=output
  ranks: 1
  resume_with: --resume_from_checkpoint {checkpoint}
  phase: resume
  first_try: caught; known at design
resumed_twice:
  bug: A stream that is resumed twice starts again
  report: https://github.com/huggingface/datasets/issues/8308
  bad: datasets==5.0.0
  fixed: datasets==5.0.1
  trainer: stateful_data.py
  arguments: datasets --save_every=4
  ranks: 1
  resume_with: --resume {checkpoint}
  phase: resume
  first_try: caught after a change
dropped_epoch:
  bug: A loader that is resumed at the end of an epoch drops the next one
  report: https://github.com/meta-pytorch/data/issues/1437
  bad: torchdata==0.10.1
  fixed: torchdata==0.11.0
  trainer: stateful_data.py
  arguments: torchdata --save_every=4
  ranks: 1
  resume_with: --resume {checkpoint}
  phase: resume
  first_try: missed
unreduced_last:
  bug: ZeRO 1 does not reduce the last micro-batch, in bfloat16 with gradients in float32
  report: https://github.com/deepspeedai/DeepSpeed/pull/7985
  bad: deepspeed==0.18.9
  fixed: deepspeed==0.19.0
  trainer: with_deepspeed.py
  arguments: --stage=1 --bf16
  ranks: 2
  phase: gradient
  first_try: caught; known at design
dropped_on_offload:
  bug: With the optimizer offloaded, ZeRO 2 drops accumulated micro-batches
  report: https://github.com/deepspeedai/DeepSpeed/pull/7967
  bad: deepspeed==0.18.9
  fixed: deepspeed==0.19.0
  trainer: with_deepspeed.py
  arguments: --offload
  ranks: 2
  phase: gradient
  first_try: caught
dropped_at_the_boundary:
  bug: ZeRO 2 loses micro-batches if the trainer says where an update ends
  report: https://github.com/deepspeedai/DeepSpeed/issues/7718
  bad: deepspeed==0.18.2
  fixed: deepspeed==0.19.0
  trainer: with_deepspeed.py
  arguments: --own-boundary
  ranks: 2
  phase: gradient
  first_try: caught
scaled_again:
  bug: A pipeline divides the gradients of earlier batches once more
  report: https://github.com/pytorch/torchtitan/pull/1732
  bad: torchtitan==0.1.0 tyro tensorboard
  fixed: torchtitan==0.2.0 tyro tensorboard
  trainer: titan.py
  arguments: --training.global_batch_size=8 --parallelism.pipeline_parallel_degree=2
  versus: --training.global_batch_size=8
  ranks: 2
  phase: gradient
  first_try: not judged
