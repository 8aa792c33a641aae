run: {command: ["{{ python }}", "{{ suite_dir }}/no_loader.py", "--output={stage}"]}
battery: {probe: true, flags: {save_every: --save_every, resume: [--resume]}}
