"""The built-in launchers. A job imports only the module of the one that it uses."""

MODULES = {
    **dict.fromkeys(("local", "none", "itself", "roles", "tf_config"), "direct"),
    **dict.fromkeys(("mpirun", "poprun", "jsrun", "prefix"), "mpi"),
    "srun": "srun",
    "torchrun": "torchrun",
}
