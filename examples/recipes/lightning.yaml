# The script takes its devices from WORLD_SIZE. Lightning saves no position in an epoch, and no generator.
run: {command: ["{{ python }}", "{{ suite_dir }}/with_lightning.py", "--output={stage}"]}
battery: {probe: true, epoch_steps: 6, checkpoint: "{stage}/epoch={epoch}-step={step}.ckpt",
  flags: {save_every: --every_n_train_steps, resume: --ckpt_path}, not_restored: [rows, generator]}
