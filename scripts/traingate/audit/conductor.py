"""Makes an audit's starts, by applying the rules as they come: `python -m traingate.audit.conductor CASE`.

It speaks with launch/conductor.py in lines of JSON. The check then judges the same starts again.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.folders import MAIN, probe_folder, replay_folder
from traingate.audit.journal import read_run
from traingate.audit.layout import Layout
from traingate.audit.rules import finite, modes, replicas, rows
from traingate.audit.run import Run
from traingate.audit.starts import Start, stored_starts
from traingate.audit.verdicts import apply_rule, apply_rules, shortfall
from traingate.errors import UserError
from traingate.records.build_folder import load_plan
from traingate.records.plan import Plan
from traingate.records.starts import probe_options

Message = dict[str, Any]


def conduct(
    job: Any, allowed: list[str], make: Callable[[Message], Message], say: Callable[[str], None]
) -> None:
    folder = Path(job["folder"])
    first = make({"name": MAIN, "like": MAIN})
    try:
        main = read_run(probe_folder(folder, MAIN))
    except UserError:  # The check says what is wrong.
        return
    if first["status"] != "ok" or shortfall(main):
        return
    options = probe_options(job["stages"][0]) or {}
    _tell_early(Audit(main, allowed=allowed), say)

    # Resumes and sharded trainers need all ranks again, after the second layout.
    holds_nodes = job["nodes"] > 1 and (options.get("resume_with") is not None or not Layout(main).is_aligned)

    def start(start: Start) -> Run:
        say(f"starting {start.what}")
        keys = {key: getattr(start, key) for key in ("name", "like", "words", "after", "rotate")}
        keys["probe"] = _with_recipes_filed(start, folder)
        answer = make(keys | {"may_fail": True, "holds_nodes": holds_nodes})
        if answer["status"] != "ok":
            (own := probe_folder(folder, start.name)).mkdir(parents=True, exist_ok=True)
            (own / "stopped").write_text(answer.get("reason") or answer["status"], encoding="utf-8")
        return stored_starts(folder)(start)

    apply_rules(Audit(main, start, allowed, options))


def _with_recipes_filed(start: Start, case_folder: Path) -> dict[str, Any]:
    """They grow with the layout, and the probe's environment variable holds only 128 kB."""
    if "recipes" not in start.probe:
        return start.probe
    path = replay_folder(case_folder) / f"{start.name}.recipes.json"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.write_text(start.probe["recipes"], encoding="utf-8")
    return start.probe | {"recipes": str(path)}


def _tell_early(audit: Audit, say: Callable[[str], None]) -> None:
    """What the first start proves by itself. Only the second layout shows which tensors are sharded."""
    with np.errstate(all="ignore"):
        results = [apply_rule(rule, audit) for rule in (finite, rows, modes, replicas)]
    found = sorted((one for result in results for one in result.ruling.findings), key=lambda one: one.order)
    if found and found[0].phase != "init":
        say(f"found in update {found[0].update}, {found[0].phase}: {found[0].message}")


def allowed_in(plan: Plan, job: Any) -> list[str]:
    """What the case's audit check declares, since a declared finding settles no difference."""
    for suite in plan["suites"]:
        own = {
            case["id"] for case in suite["cases"] if case["job"] and case["job"]["folder"] == job["folder"]
        }
        for check in suite["checks"]:
            if check["kind"] == "audit" and own.intersection(check["cases"]):
                return list(check["options"].get("allow", []))
    return []


def _send(message: Message) -> None:
    print(json.dumps(message), flush=True)


def _make(start: Message) -> Message:
    _send(start)
    answer: Message = json.loads(input())
    return answer


if __name__ == "__main__":
    print()  # Ends whatever a sitecustomize has printed.
    planned = json.loads(input())
    conduct(
        planned,
        allowed_in(load_plan(Path(planned["folder"]).parents[2]), planned),
        _make,
        lambda text: _send({"say": text}),
    )
