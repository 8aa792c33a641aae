"""Applying the rules, and telling causes from their effects."""

import re
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np

from traingate.audit.findings import Finding, listed, name_of
from traingate.audit.rules import (
    accumulation,
    conservation,
    epochs,
    finite,
    modes,
    optimizer,
    reference,
    replicas,
    rows,
    updates,
)
from traingate.audit.subject import Subject
from traingate.records.summary import Grid

# With what each is about, for when it cannot be applied. Later ones use what the reference has settled.
RULES: dict[ModuleType, str] = {
    finite: "",
    rows: "that ranks read different rows",
    epochs: "the order of rows",
    modes: "",
    replicas: "that replicas agree",
    conservation: "conservation of gradients",
    reference: "comparing with one process",
    accumulation: "",
    optimizer: "",
    updates: "",
}
_MOST_LAYERS = 60


@dataclass
class Ruling:
    rule: str
    passed: str  # what holds, if nothing is found
    findings: list[Finding] = field(default_factory=list)  # the first of each phase, earliest first
    declared: list[str] = field(default_factory=list)  # choices that excused a finding
    effect_of: str = ""


def apply_rules(subject: Subject) -> list[Ruling]:
    """Those that found something come first, each cause before its effects."""
    rulings = []
    with np.errstate(all="ignore"):
        for rule, topic in RULES.items():
            reason = getattr(rule, "reason_to_skip", lambda _: None)(subject)
            if reason is None:
                ruling = _ruling(rule, subject)
                if rule is reference and not subject.compared and not ruling.findings:
                    reason = subject.no_reference
                else:
                    rulings.append(ruling)
            if reason:
                subject.not_covered.append(f"{topic}: {reason}")
    if subject.split:
        subject.not_covered.append(
            f"{listed(sorted(subject.split))}: sharded by hand or by another framework"
        )
    failed = sorted((ruling for ruling in rulings if ruling.findings), key=lambda one: one.findings[0].order)
    chain = [ruling for ruling in failed if not ruling.findings[0].alone]
    if subject.gap and not chain:  # After a fault, it is the fault that makes the replay unfair.
        subject.not_covered.append(subject.gap)
    for ruling in chain[1:]:
        ruling.effect_of = chain[0].rule
    return failed + [ruling for ruling in rulings if not ruling.findings]


def _ruling(rule: ModuleType, subject: Subject) -> Ruling:
    ruling = Ruling(rule.__name__.rpartition(".")[2], rule.PASSED)
    for found in sorted(rule.findings(subject), key=lambda found: found.order):
        left = [key for key in found.tensors if not subject.allows(found.choice, key)]
        if subject.allows(found.choice) or (found.tensors and not left):
            ruling.declared += [found.choice] if found.choice not in ruling.declared else []
            for key in found.tensors:
                subject.used.pop((key, found.update), None)
        elif all(found.phase != earlier.phase for earlier in ruling.findings):
            found.tensors = left
            ruling.findings.append(found)
    return ruling


def grid_of(subject: Subject) -> Grid | None:
    """Layers by update. In a deep model, a row stands for a whole block."""
    keys = [
        key for key in subject.main.tensors if any((key, s.update) in subject.used for s in subject.steps)
    ]
    if not keys:
        return None
    for depth in range(max(key.count(".") for key in keys) or 1, 0, -1):
        layers = {key: _layer(subject, key, depth) for key in keys}
        if len(set(layers.values())) <= _MOST_LAYERS:
            break
    cells: dict[tuple[str, int], float] = {}
    for (key, update), share in subject.used.items():
        if key in layers:
            cells[layers[key], update] = max(min(share, 1e12), cells.get((layers[key], update), 0.0))
    names, steps = list(dict.fromkeys(layers.values())), list(range(1, subject.main.updates + 1))
    return Grid(rows=names, steps=steps, used=[[cells.get((name, step)) for step in steps] for name in names])


def _layer(subject: Subject, key: str, depth: int) -> str:
    layer = ".".join(re.sub(r"\.[^.]*$", "", name_of(key)).split(".")[:depth])
    return f"{layer} ({subject.main.tensors[key].model} {key.partition('#')[2]})" if "#" in key else layer
