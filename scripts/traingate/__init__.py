"""A regression gate for distributed training. The names in __all__ are public; the rest is private."""

__all__ = ["SNAKEFILE", "Check", "Format", "Launcher", "Result", "Scheduler", "audit", "compare", "load"]

_MODULES = {
    "Check": "traingate.checks.check",
    "Format": "traingate.extract.format",
    "Launcher": "traingate.launch.launcher",
    "Scheduler": "traingate.schedulers.base",
    "Result": "traingate.api",
    "compare": "traingate.api",
    "load": "traingate.tables",
}


def __getattr__(name: str) -> object:
    """On demand, since every job imports this package."""
    if name == "SNAKEFILE":
        from traingate.records.assets import workflow_root

        return str(workflow_root() / "Snakefile")
    from importlib import import_module

    if name == "audit":
        return import_module("traingate.audit")
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name]), name)
