description: Both input paths reach the same accuracy, for every mini-batch size and model size
prepare:
  digits: {command: ["{{ python }}", -m, traingate_trainer.prepare]}
matrix:
  mini_batch_size: [300, 150]
  procs_per_model: [1, 2, 3]
  model: [partitioned, distributed]
derive:
  num_models: "{{ 300 // mini_batch_size }}"
skip: [{where: "{{ tier == 'weekly' and ranks > max_ranks }}", reason: needs a larger site}]
run:
  ranks: "{{ procs_per_model * num_models }}"
  nodes: "{{ 2 if ranks > 3 else 1 }}"
  timeout: 10m
  pack: 4
  command:
    - "{{ python }}"
    - -m
    - traingate_trainer
    - --data={{ prepared.digits }}
    - --input={{ model }}
    - --batch={{ mini_batch_size }}
    - --procs-per-model={{ procs_per_model }}
    - --optimizer=adagrad
    - --epochs=15
metrics:
  - format: key_value
    name: loss
    expect: {steps: "{{ 15 * (1396 / mini_batch_size) | round(method='ceil') | int }}", ranks: "{{ ranks }}"}
  - {format: key_value, name: test_accuracy, expect: {instances: "{{ num_models }}"}}
  - {format: key_value, name: world_size}
checks:
  - {kind: agree, metric: test_accuracy, across: model, rel_tol: 0.05}
  - {kind: bounds, metric: test_accuracy, above: 95}
tiers:
  weekly:
    matrix:
      mini_batch_size: [300, 150, 100, 75, 60, 50]
      procs_per_model: [1, 2, 3, 4, 5, 6]
    run: {nodes: 2, timeout: 100m, pack: 2}
