"""Each module here is the format of its own name."""
