description: Under poprun, ResNet-8 learns, and all instances end with the same metrics and weights
# Needs --set source=FOLDER, with Graphcore's train.py, and --set environment=FOLDER, with its TensorFlow.
vars: {replicas: 4, instances: 2, iterations: 100}
run:
  launcher:
    kind: poprun
    replicas: "{{ replicas }}"
    mpi_global_args: [--tag-output, --allow-run-as-root]
    options: [--vipu-server-timeout=600]
  ranks: "{{ instances }}"
  conda: "{{ environment }}"
  cwd: "{{ source }}"
  timeout: 1h
  exclusive: true # it takes the machine's IPUs
  env: {POPRUN_LOG_LEVEL: TRACE}
  command:
    - "{{ python }}"
    - train.py
    - [--dataset=cifar-10, --generated-data, --model-size=8, --no-validation, --stochastic-rounding=OFF]
    - [--micro-batch-size=1, --batches-per-step=10, --gradient-accumulation-count=10, --warmup-epochs=0]
    - [--log-all-instances=true, --ckpt-all-instances=true]
    - --iterations={{ iterations }}
    - --logs-path={{ case_dir }}/worker${TRAINGATE_RANK}
metrics:
  - {format: csv, file: "{{ case_dir }}/worker{rank}/training.csv", expect: {ranks: "{{ ranks }}"}}
checks:
  - {name: folder_per_worker, kind: files, glob: "{{ case_dir }}/worker*", count: "{{ ranks }}", may_be_empty: true}
  - name: replicas_per_instance
    kind: files
    glob: "{{ case_dir }}/worker*/arguments.json"
    count: "{{ ranks }}"
    json: {replicas: "{{ replicas // instances }}"}
  - {kind: bounds, metric: train_acc_avg, above: 95}
  - {kind: identical, metric: train_acc_avg, reduce: last}
  - {kind: identical, metric: loss_avg, reduce: last}
  - {name: identical_checkpoints, kind: identical, file: "{{ case_dir }}/worker*/ckpt-{{ iterations }}.index"}
