run: {command: ["{{ python }}", "{{ suite_dir }}/with_transformers.py", "--output_dir={stage}"]}
battery: {probe: true, batch: 8, accumulation: 2, train_rows: 96, checkpoint: "{stage}/checkpoint-{step}",
  flags: {micro_batch: --per_device_train_batch_size, accumulation: --gradient_accumulation_steps,
          save_every: --save_steps, resume: --resume_from_checkpoint}}
