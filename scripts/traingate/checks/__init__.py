"""Judging: evidence is examined in one place, and then handed to the kinds of check."""
