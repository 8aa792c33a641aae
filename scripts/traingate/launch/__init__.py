"""The runner starts a case's ranks and records how they ended, with only the standard library."""

import os
import sys

RUNNER = (sys.executable, "-I", "-S", os.path.join(os.path.dirname(os.path.abspath(__file__)), "__main__.py"))
