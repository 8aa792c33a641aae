"""Each module is one rule. Its `findings(subject)` yields what is wrong, update by update."""
