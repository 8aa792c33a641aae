"""The built-in kinds of check. Each is the module of its own name."""
