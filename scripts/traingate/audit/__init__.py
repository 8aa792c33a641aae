"""Reading what the probe recorded, and finding the first thing that is wrong in it."""
