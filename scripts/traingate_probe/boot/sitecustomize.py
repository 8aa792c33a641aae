"""Python runs this at start-up, since its folder leads PYTHONPATH. The user's own file still runs."""

import importlib
import importlib.util
import os
import sys


def _main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # The gate put "HERE:" before the user's path. If that was empty, Python added the current folder.
    if os.environ.get("PYTHONPATH") == here + os.pathsep:
        os.environ["PYTHONPATH"] = here
        sys.path.remove(os.getcwd())
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)
        if "TRAINGATE_PROBE" in os.environ and sys.version_info >= (3, 9):
            _enter(os.path.dirname(here))


def _enter(package: str) -> None:
    """By location, since the folder above may hold the gate's libraries, which the trainer must not see."""
    spec = importlib.util.spec_from_file_location("traingate_probe", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module("traingate_probe.entry").enter()


_main()
