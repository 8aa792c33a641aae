"""Made-up builds, for testing the archive without running anything."""

import itertools
from datetime import UTC, datetime, timedelta

from traingate.archive.history import add_history
from traingate.archive.lookback import Lookback
from traingate.archive.past import read_past
from traingate.archive.store import store
from traingate.records.summary import NOT_SELECTED, worst

YARDSTICKS = {"expected": "stored", "history": "history", "unchanged": "baseline"}


def moment(number, seconds=0):
    return (datetime(2020, 1, 6, tzinfo=UTC) + timedelta(weeks=number, seconds=seconds)).isoformat()


def suite(name="s", axes=None, verdict="pass", value=1.0, status="ok", kind="bounds", **more):
    """`verdict`, `value` and `status` may be functions of a case's params."""
    axes = axes or {}
    cases, checks = [], []
    for values in itertools.product(*axes.values()):
        params = dict(zip(axes, values, strict=True))
        own_verdict, own_value, own_status = (
            v(params) if callable(v) else v for v in (verdict, value, status)
        )
        case_id = "-".join(map(str, values)) or "case"
        reason = NOT_SELECTED if own_status == "skipped" else ""
        cases.append(
            {
                **{"id": case_id, "params": params, "derived": {}, "status": own_status, "reason": reason},
                **{"ranks": 1, "commands": [["train"]], "folder": "", "logs": [], "log_tail": "tail"},
                **{"seconds": 2.0, "peak_memory_mb": 1.0, "node_count": 1, "nodes": ["n1"], "earlier": []},
                **{"programs": {"/src/train": "a" * 64}, "values": {"loss": own_value}},
            }
        )
        checks.append(
            {
                **{"name": "c", "kind": kind, "metric": "loss", "params": params, "verdict": own_verdict},
                **{"message": "", "first_step": None, "cases": [case_id], "value": own_value},
                **({"against": YARDSTICKS[kind]} if kind in YARDSTICKS else {}),
            }
        )
    return {
        **{"name": name, "description": "", "file": f"{name}.yaml", "formerly": [], "axes": axes},
        **{"settings": {}, "verdict": worst(check["verdict"] for check in checks), "reason": ""},
        **{"pattern": None, "diagnosis": "", "not_covered": [], "cases": cases, "checks": checks, **more},
    }


def build(number, *suites, **more):
    suites = list(suites) or [suite()]
    return {
        **{"build": f"b{number}", "verdict": worst(s["verdict"] for s in suites), "reason": ""},
        **{"complete": True, "site": "local", "tier": "quick", "started": moment(number)},
        **{"judged": moment(number, 60), "user": "ci", "host": "h", "commit": f"c{number}", "ci": None},
        **{"packages": {"numpy": "2.0"}, "not_archived": "", "suites": suites, **more},
    }


def judged(archive, *builds):
    """Gives each build its history and archives it, as a run would; returns the last."""
    for summary in builds:
        add_history(summary, archive)
        store(archive, summary)
    return builds[-1]


def past_values(archive, started, *names, tier="quick", **more):
    return read_past(Lookback(archive, "local", tier, started, list(names), **more)).values
