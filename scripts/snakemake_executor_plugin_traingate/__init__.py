"""Snakemake finds an executor by the name of its package."""

from traingate.workflow.executor import Executor, ExecutorSettings, common_settings

__all__ = ["Executor", "ExecutorSettings", "common_settings"]
