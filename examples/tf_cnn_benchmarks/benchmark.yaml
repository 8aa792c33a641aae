description: tf_cnn_benchmarks with Horovod runs to its end with a finite loss, and its speed is recorded
# Needs a checkout of github.com/tensorflow/benchmarks: --set benchmarks=/path. The site has the other variables.
vars:
  mode: train # or forward_only, or eval with --set trained=BUILD
  trained: ""
  flush: false # run the site's hooks that empty the caches
  batches: 100
derive:
  mode_flags: {train: --save_model_secs=600, eval: --eval, forward_only: --forward_only}
  data_flags: |-
    {% for number in range(1, data_folders + 1) %}--data_dir={{ data_template % number }}
    {% endfor %}
run:
  serial: true
  timeout: 2h
  command:
    - "{{ python }}"
    - "{{ benchmarks }}/scripts/tf_cnn_benchmarks/tf_cnn_benchmarks.py"
    - --model={{ model }}
    - --batch_size={{ batch_size }}
    - --num_batches={{ batches }}
    - --device={{ device }}
    - --data_format={{ 'NCHW' if device == 'gpu' else 'NHWC' }}
    - --use_fp16={{ fp16 }}
    - --data_name={{ data_name }}
    - "{{ data_flags.splitlines() }}"
    - "{{ ['--variable_update=horovod', '--horovod_device=' ~ device] if ranks > 1 else none }}"
    - "{{ mode_flags[mode] }}"
    - --train_dir={{ case_dir_in(trained) if trained else case_dir }}/model
    - --eval_dir={{ case_dir }}/eval
metrics:
  - {format: tf_cnn_benchmarks, expect: {ranks: "{{ ranks }}"}}
checks:
  - {kind: bounds, metric: total_images_sec, above: 0}
  - {kind: bounds, metric: total_loss, reduce: each, min: 0, where: "{{ mode == 'train' }}"}
  - {kind: bounds, metric: accuracy_1, min: 0, max: 1, where: "{{ mode == 'eval' }}"}
