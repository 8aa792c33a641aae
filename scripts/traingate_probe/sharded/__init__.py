"""Comparing layouts that hold other tensors: shards, stages, experts, flat buffers and master copies."""
