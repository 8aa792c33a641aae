# The order after a resume needs use_seedable_sampler, and set_epoch on skip_first_batches' loader.
run: {command: ["{{ python }}", "{{ suite_dir }}/with_accelerate.py", "--output={stage}"]}
battery: {probe: true, epoch_steps: 6, checkpoint: "{stage}/{step}",
  flags: {save_every: --save_every, resume: --resume}}
