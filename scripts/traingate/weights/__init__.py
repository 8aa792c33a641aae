"""Compare two files of weights, tensor by tensor and a chunk at a time."""

from traingate.weights.compare import Comparison, compare_files

__all__ = ["Comparison", "compare_files"]
