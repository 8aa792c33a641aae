"""Observers of the whole run: what lies between the updates, evaluations and checkpoints."""
