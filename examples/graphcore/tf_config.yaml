description: Pipelined ResNet-50 workers that meet through TF_CONFIG end with the same metrics and weights
# Needs --set source=FOLDER, with Graphcore's train.py, and --set environment=FOLDER, with its TensorFlow.
vars: {workers: 2, iterations: 10, libraries: null}
run:
  launcher: tf_config
  ranks: "{{ workers }}"
  conda: "{{ environment }}"
  cwd: "{{ source }}"
  timeout: 3h
  exclusive: true # it takes the machine's IPUs
  env:
    POPLAR_ENGINE_OPTIONS: '{"opt.maxCopyMergeSize": 8388608}'
    LD_LIBRARY_PATH: "{{ libraries ~ ':${LD_LIBRARY_PATH}' if libraries else none }}"
  command:
    - "{{ python }}"
    - train.py
    - [--dataset=imagenet, --generated-data, --model-size=50, --no-validation, --stochastic-rounding=OFF]
    - [--distributed, --replicas=2, --micro-batch-size=4, --batches-per-step=1]
    - [--pipeline, --shards=4, --gradient-accumulation-count=64, --enable-recomputation]
    - [--pipeline-splits, stage1/unit3/relu, stage2/unit4/relu, stage3/unit6/relu]
    - [--learning-rate-schedule=1, --base-learning-rate-exponent=-14]
    - [--log-all-instances=true, --ckpt-all-instances=true]
    - --iterations={{ iterations }}
    - --logs-path={{ case_dir }}/worker${TRAINGATE_RANK}
metrics:
  - {format: csv, file: "{{ case_dir }}/worker{rank}/training.csv", expect: {ranks: "{{ ranks }}"}}
checks:
  - {name: folder_per_worker, kind: files, glob: "{{ case_dir }}/worker*", count: "{{ ranks }}", may_be_empty: true}
  - {kind: identical, metric: train_acc_avg, reduce: last}
  - {kind: identical, metric: loss_avg, reduce: last}
  - {name: identical_checkpoints, kind: identical, file: "{{ case_dir }}/worker*/ckpt-{{ iterations }}.index"}
