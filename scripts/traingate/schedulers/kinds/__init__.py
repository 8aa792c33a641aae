"""The built-in schedulers. Each is the module of its own name."""
