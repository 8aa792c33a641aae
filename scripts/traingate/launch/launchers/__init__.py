"""The built-in launchers. Each is the module of its own name."""
