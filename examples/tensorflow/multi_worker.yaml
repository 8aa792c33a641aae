description: TensorFlow's workers end with identical metrics and checkpoints, and train like one worker
vars: {script: train.py}
prepare:
  digits: {command: ["{{ python }}", -m, traingate_trainer.prepare]}
matrix:
  workers: [1, 2]
run:
  conda: ../../envs/tensorflow.yaml
  launcher: tf_config
  ranks: "{{ workers }}"
  timeout: 10m
  command: ["{{ python }}", "{{ suite_dir }}/{{ script }}", "--data={{ prepared.digits }}", --steps=100]
metrics:
  - {format: csv, file: "worker{rank}/training.csv", expect: {steps: 100, ranks: "{{ ranks }}"}}
checks:
  - {name: folder_per_worker, kind: files, glob: "worker*", count: "{{ ranks }}", may_be_empty: true}
  - {kind: bounds, metric: accuracy, above: 95}
  - {kind: parity, metric: loss, reference: {workers: 1}, abs_tol: 1e-5}
  - {kind: identical, metric: loss}
  - {kind: identical, metric: accuracy}
  - {name: identical_checkpoints, kind: identical, file: "worker*/checkpoint.index"}
