"""Each module is one rule. Its `findings(audit)` yields what is wrong, update by update."""
