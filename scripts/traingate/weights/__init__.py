"""Compare two files of weights, tensor by tensor and a chunk at a time."""

from traingate.weights.compare import compare_files

__all__ = ["compare_files"]
