"""Supervising a Snakemake call, and the steps that its rules call."""
