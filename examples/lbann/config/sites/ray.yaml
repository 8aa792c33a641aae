description: An LSF cluster, for `--profile lsf`
match: {hosts: ["ray*"]}
vars: {datasets: /p/gscratchr/brainusr/datasets}
run:
  launcher: mpirun
  exclusive: true
  submit_options: [-G, guests] # the group whose share pays
optional: true # a compiler whose executable is absent is skipped
variants:
  gcc4:
    executable:
      smoke: ../../../compiler_tests/builds/ray_gcc4_debug/build/model_zoo/lbann
      "*": ../../../compiler_tests/builds/ray_gcc4_rel/build/model_zoo/lbann
