"""Comparing probed runs with one another: two layouts, two versions, or a resumed and a straight run."""
