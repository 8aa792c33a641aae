# `run` is a script or a module, with its arguments. `from` names a repository, the commit that was measured, and the
# paths that are copied from a checkout of it. Without `from`, the trainer comes with its package, or lies in this folder.
# `inputs` is a function of inputs.py. `changes` and `fault` are functions of start.py; `fault_flag` is one more argument.
# `phases` are those in which the fault may rightly be reported. They are model-labelled.
# `first_try` is what the audit said of the healthy trainer before anything was changed for it.
environments:
  vision:
    packages: >-
      torchvision==0.28.0 pytorch-ignite==0.5.5 open_clip_torch==4.3.0 timm==1.0.32 diffusers==0.40.0 accelerate==1.16.0
      lightning==2.6.6 gymnasium==0.29.1 ale-py==0.10.2 opencv-python-headless<5 coolname<3 datasets fire
      importlib-metadata jsonargparse[signatures] py-cpuinfo rich rustbpe tabulate tensorboard torch_optimizer tyro wandb
      braceexpand mosaicml-cli webdataset
    # Composer asks for an older PyTorch.
    without_dependencies: mosaicml==0.32.1
  text:
    packages: sentence-transformers==6.3.0 transformers==5.27.1 accelerate==1.16.0 trl==1.21.0 datasets peft

trainers:
  ignite:
    title: ignite's CIFAR-10 example
    first_try: passed
    from: [pytorch/ignite, de08e799cfb55a6cf4aa778575d6bad725385453, examples/cifar10]
    inputs: cifar
    changes: [torchvision, generated_cifar]
    run: >-
      examples/cifar10/main.py run --backend=gloo --data_path=cifar --output_path=output --model=shufflenet_v2_x0_5
      --batch_size=16 --learning_rate=0.01 --num_workers=0
    fault: one_order
    planted: every epoch has one order
    phases: [data]
  diffusers:
    title: diffusers' unconditional training
    first_try: passed
    from: [huggingface/diffusers, 58eb52c0803ea9af3abec60841c2a093bdf1f951, examples/unconditional_image_generation]
    inputs: unet
    changes: [torchvision]
    variables: {ACCELERATE_USE_CPU: "true"}
    run: >-
      examples/unconditional_image_generation/train_unconditional.py --train_data_dir=images/train --use_ema
      --model_config_name_or_path=unet --resolution=8 --train_batch_size=4 --eval_batch_size=1 --ddpm_num_inference_steps=1
    fault: clipped_on_one_rank
    planted: only rank 0 clips
    phases: [clipping]
  open_clip:
    title: open_clip, with accumulation
    first_try: passed
    inputs: clip
    changes: [torchvision, no_device_ids]
    run: >-
      open_clip_train.main --model=local-dir:clip --train-data=captions.tsv --dataset-type=csv --device=cpu
      --precision=fp32 --batch-size=4 --accum-freq=2 --workers=0 --warmup=4 --local-loss
    healthy_flag: --gather-with-grad
    planted: features are gathered without their gradient
    phases: [gradient]
  sentence_transformers:
    title: Sentence Transformers
    first_try: passed
    environment: text
    inputs: language_models
    run: with_sentence_transformers.py
    fault: unexchanged_tensor
    planted: one matrix is not exchanged
    phases: [reduction]
  cleanrl:
    title: CleanRL's PPO on Atari
    first_try: passed
    from: [vwxyzjn/cleanrl, fe8d8a03c41a7ef5b523e2e354bd01c363e786bb, cleanrl, cleanrl_utils]
    run: cleanrl/ppo_atari_multigpu.py --env-id=ale_py:BreakoutNoFrameskip-v4 --local-num-envs=2 --num-steps=16
    fault: divided_twice
    planted: the gradient is divided by the ranks twice
    phases: [gradient, reduction]
  nanochat:
    title: nanochat's pretraining
    first_try: not judged
    from: [karpathy/nanochat, 92d63d4e8bb4df75c3b71618f31ddde2378b2bcd, nanochat, scripts]
    inputs: documents
    first: scripts.tok_train --vocab-size=320
    changes: [gloo, futures]
    variables: {NANOCHAT_BASE_DIR: ., TORCHDYNAMO_DISABLE: "1"}
    run: >-
      scripts.base_train --depth=2 --aspect-ratio=16 --head-dim=16 --max-seq-len=32 --device-batch-size=2
      --total-batch-size=256 --num-iterations=100 --eval-tokens=256 --core-metric-every=-1 --sample-every=-1
    fault: unexchanged_stacks
    planted: Muon does not exchange
    phases: [reduction, update]
  composer:
    title: Composer, with mixup
    first_try: not judged
    changes: [torchvision]
    run: with_composer.py
    fault: summed
    planted: gradients are summed over the ranks
    phases: [reduction]
  nanogpt:
    title: nanoGPT
    first_try: passed
    from: [karpathy/nanoGPT, 3adf61e154c3fe3fca428ad6bc3818b27a3b8291, train.py, model.py, configurator.py]
    inputs: tokens
    changes: [no_device_ids, cuda_means_cpu]
    run: >-
      train.py --dataset=noise --device=cpu --backend=gloo --dtype=float32 --compile=False --dropout=0.1 --n_layer=2
      --n_head=2 --n_embd=32 --block_size=16 --batch_size=4 --gradient_accumulation_steps=4 --eval_iters=2
    fault: one_seed
    planted: the ranks draw the same rows
    phases: [data]
  timm:
    title: timm, with mixup and CutMix
    first_try: false alarm
    from: [huggingface/pytorch-image-models, aa4b5850c1543fa488abf260f18390eda46cf85d, train.py]
    inputs: images
    changes: [torchvision, no_device_ids]
    run: >-
      train.py --data-dir=images --model=test_resnet --num-classes=4 --img-size=32 --device=cpu --batch-size=8 --workers=1
      --opt=adamw --lr=1e-3 --warmup-epochs=0 --mixup=0.2 --cutmix=1 --drop-path=0.1 --model-ema --no-prefetcher
    fault: shrinking
    planted: weights shrink by 1% a step
    phases: [update]
  trl:
    title: TRL's fine-tuning script
    first_try: passed
    environment: text
    inputs: language_models
    run: >-
      trl.scripts.sft --model_name_or_path=llama --dataset_name=texts --output_dir=output --use_cpu --bf16=False
      --max_steps=100 --per_device_train_batch_size=4 --gradient_accumulation_steps=2 --report_to=none
    fault_flag: --average_tokens_across_devices=False
    planted: ranks weigh alike, however many tokens they hold
    phases: [gradient]
  lightning:
    title: Lightning's image classifier
    first_try: passed
    from: [Lightning-AI/pytorch-lightning, &lightning 7f0c3436cd3f6ad3753125672024fc415cbcb414, examples/pytorch/basics]
    inputs: mnist
    changes: [torchvision]
    run: >-
      examples/pytorch/basics/backbone_image_classifier.py --trainer.accelerator=cpu --trainer.devices=$WORLD_SIZE
      --trainer.limit_train_batches=8 --trainer.limit_val_batches=2 --trainer.enable_progress_bar=false
    fault: doubled_layer
    planted: one layer's gradient is doubled
    phases: [gradient]
  fabric:
    title: Fabric's image classifier
    first_try: passed
    from: [Lightning-AI/pytorch-lightning, *lightning, examples/fabric/image_classifier]
    inputs: small_mnist
    changes: [torchvision]
    variables: {LT_ACCELERATOR: cpu, LT_DEVICES: $WORLD_SIZE, LT_CLI_USED: "1"}
    run: examples/fabric/image_classifier/train_fabric.py --batch-size=8
    fault: never_zeroed
    planted: gradients are never zeroed
    phases: [gradient]

# No fault is planted in these. Each is like one of the trainers, with `more` arguments or with keys of its own.
variants:
  ignite_resnet:
    like: ignite
    title: "ignite: ResNet-18, with workers"
    first_try: passed
    more: --model=resnet18 --num_workers=2
  diffusers_bf16:
    like: diffusers
    title: "diffusers: bfloat16, with accumulation"
    first_try: passed
    more: --mixed_precision=bf16 --gradient_accumulation_steps=2 --random_flip
  open_clip_siglip:
    like: open_clip
    title: "open_clip: SigLIP, with patch dropout and checkpointing"
    first_try: passed
    more: --siglip --accum-freq=1 --force-patch-dropout=0.5 --grad-checkpointing --grad-clip-norm=1 --loss-dist-impl=gather
  sentence_transformers_cached:
    like: sentence_transformers
    title: "Sentence Transformers: a cached loss over all ranks' rows"
    first_try: false alarm
    more: cached
  cleanrl_sac:
    like: cleanrl
    title: CleanRL's SAC, one process
    first_try: passed
    ranks: 1
    run: cleanrl/sac_continuous_action.py --env-id=Pendulum-v1 --learning-starts=50 --batch-size=16 --buffer-size=1000
  cleanrl_dqn:
    like: cleanrl
    title: CleanRL's DQN, one process
    first_try: passed
    ranks: 1
    run: cleanrl/dqn.py --learning-starts=50 --batch-size=16 --target-network-frequency=50
  nanochat_bf16:
    like: nanochat
    title: "nanochat: bfloat16"
    first_try: passed
    variables: {NANOCHAT_BASE_DIR: ., TORCHDYNAMO_DISABLE: "1", NANOCHAT_DTYPE: bfloat16}
  composer_sam:
    like: composer
    title: "Composer: CutMix, averaged weights and SAM"
    first_try: the probe crashed
    more: sam
  timm_vit:
    like: timm
    title: "timm: a ViT in bfloat16, with LAMB and accumulation"
    first_try: false alarm
    more: --model=test_vit --opt=lamb --amp --amp-dtype=bfloat16 --grad-accum-steps=2 --clip-grad=1 --reprob=0.25
  trl_dpo:
    like: trl
    title: TRL's DPO script
    first_try: passed
    run: >-
      trl.scripts.dpo --model_name_or_path=llama --dataset_name=preferences --output_dir=output --use_cpu --bf16=False
      --max_steps=100 --per_device_train_batch_size=4 --gradient_accumulation_steps=2 --report_to=none --learning_rate=1e-3
  trl_lora:
    like: trl
    title: "TRL's fine-tuning: LoRA in bfloat16"
    first_try: passed
    more: --use_peft --lora_target_modules q_proj v_proj --bf16=True --learning_rate=1e-3
  # The alarm is right: every rank seeds PyTorch and resets its environments alike, so all play the same games.
  lightning_ppo:
    like: fabric
    title: Lightning's PPO in plain PyTorch
    first_try: a true bug
    from: [Lightning-AI/pytorch-lightning, *lightning, examples/fabric/reinforcement_learning]
    run: examples/fabric/reinforcement_learning/train_torch.py --num-envs=2 --num-steps=16 --per-rank-batch-size=8
  # The finding is right: by default, features are gathered without their gradient, which DDP then divides by the ranks.
  open_clip_default:
    like: open_clip
    title: "open_clip: its default loss"
    first_try: a true finding
    run: >-
      open_clip_train.main --model=local-dir:clip --train-data=captions.tsv --dataset-type=csv --device=cpu
      --precision=fp32 --batch-size=4 --workers=0 --warmup=4
    healthy_flag: ""
