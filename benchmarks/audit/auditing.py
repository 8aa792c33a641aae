"""What the audit's benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VARIABLES = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}


def trainer_python():
    return subprocess.check_output([ROOT / "scripts/setup-torch"], text=True).strip()


def audit(command, ranks=2, cwd=None, flags=()):
    """The audit's suite, as summary.json has it."""
    with tempfile.TemporaryDirectory() as work:
        flags = [*flags, f"--ranks={ranks}", f"--results={work}/results", f"--archive-dir={work}/archive"]
        program = [sys.executable, "-m", "traingate", "audit", *flags, "--", *command]
        subprocess.run(program, cwd=cwd or work, env=VARIABLES, capture_output=True)
        return json.loads(Path(work, "results/latest/summary.json").read_text())["suites"][0]


def first_alarm(suite):
    crashes = [case["reason"] for case in suite["cases"] if case["status"] != "ok"]
    return next(iter(crashes + [c["message"] for c in suite["checks"] if c["verdict"] != "pass"]), "")
