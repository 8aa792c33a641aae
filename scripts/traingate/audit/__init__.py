"""Reading what the probe recorded, and finding the first thing that is wrong in it."""

import sys
from importlib import import_module
from types import ModuleType


class _CallablePackage(ModuleType):
    """Python binds the name `traingate.audit` to this package, so the function of that name answers here."""

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return import_module("traingate.api").audit(*arguments, **keywords)


sys.modules[__name__].__class__ = _CallablePackage
