"""The suite behind `traingate audit`."""

import os
from typing import Any

from traingate.errors import UserError
from traingate.generate.pasted import Pasted, as_text, read_pasted

USUAL_RANKS = 2


def audit_suite(
    words: list[str],
    ranks: int | None,
    steps: int,
    allow: list[str],
    usual_ranks: int = USUAL_RANKS,
    **probe: Any,
) -> dict[str, Any]:
    """It has `usual_ranks`, unless `ranks` or the command says otherwise. `probe` adds keys."""
    pasted = read_pasted(words)
    if versus := probe.pop("versus", None):
        probe |= _versus(pasted, read_pasted(versus), probe.get("versus_ranks"))
    if probe.get("resume_with"):
        probe["resume_with"] = list(map(as_text, probe["resume_with"]))
    probe["any_ranks"] = not (ranks or pasted.ranks)
    probe = {key: value for key, value in probe.items() if value is not None and value is not False}
    run = {
        **pasted.run_keys(),
        "cwd": as_text(os.getcwd()),
        "silence": "10m",
        "serial": True,  # In place, cases share a folder, and so whatever the trainer writes there.
        "probe": {"steps": steps, "reference": True, **probe},
    }
    check = {"kind": "audit", **({"allow": allow} if allow else {})}
    count = ranks or pasted.ranks or max(usual_ranks, pasted.nodes)
    if pasted.launches and probe.get("any_ranks"):  # It only reserves CPUs, and must not name the case.
        return {"run": {"ranks": count, **run}, "checks": [check]}
    return {"matrix": {"ranks": [count]}, "run": run, "checks": [check]}


def _versus(first: Pasted, other: Pasted, ranks: int | None) -> dict[str, Any]:
    if other.container and other.container != first.container:
        raise UserError("--versus runs in the first command's container, and cannot have another")
    assignments = [f"{name}={value}" for name, value in other.env.items()]
    command = [*(["env", *assignments] if assignments else []), *map(as_text, other.command)]
    return {"versus": command, "versus_ranks": ranks or other.ranks}
