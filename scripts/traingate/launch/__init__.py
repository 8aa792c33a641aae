"""The runner: it starts the ranks of a case, and records how they ended. It needs only the standard library."""

import os
import sys

RUNNER = (sys.executable, "-I", "-S", os.path.join(os.path.dirname(os.path.abspath(__file__)), "__main__.py"))
