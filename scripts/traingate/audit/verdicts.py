"""Applying the rules, telling causes from their effects, and stating what the verdict covers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import ModuleType

import numpy as np

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, Ruling
from traingate.audit.journal import why_it_ended
from traingate.audit.replay import find_replay
from traingate.audit.rules import (
    accumulation,
    between,
    conservation,
    epochs,
    evaluation,
    finite,
    modes,
    optimizer,
    reference,
    replicas,
    resume,
    rows,
    samplers,
    updates,
)
from traingate.audit.run import Run
from traingate.audit.sharded import rulings as sharded
from traingate.records.summary import Scope, TensorErrors

# Each has a TITLE and `judge(audit)`. Those that compare with the second layout also get the replay.
RULES: list[ModuleType] = [finite, rows, epochs, modes, replicas, conservation, accumulation, updates]
RULES += [between, samplers, evaluation, resume]
REPLAY_RULES: list[ModuleType] = [reference, optimizer]


@dataclass
class RuleResult:
    rule: str
    title: str
    ruling: Ruling  # with only the first finding of each phase, earliest first, and none that was declared
    declared: list[str] = field(default_factory=list)  # choices that excused something
    effect_of: str = ""

    @property
    def words(self) -> str:
        """Of a pass."""
        declared = f", apart from what is declared: {', '.join(self.declared)}"
        return self.ruling.compared + declared * bool(self.declared)


def shortfall(run: Run) -> str:
    """Why this first start can pass nothing."""
    if run.wanted and run.updates < run.wanted:
        fewer = f"; ask for no more than it makes, with --steps {run.updates}"
        return f"the probe saw {run.updates} of {run.wanted} updates: {why_it_ended(run.ranks)}{fewer}"
    if len({len(rank.steps) for rank in run.ranks}) > 1:
        counts = ", ".join(str(len(rank.steps)) for rank in run.ranks[:16])
        return f"the ranks made different numbers of steps: {counts}"
    if not run.ended:
        return f"the probe's journal is not whole: {why_it_ended(run.ranks)}"
    if all(step.skipped for step in run.steps):
        return f"the GradScaler skipped all {run.updates} updates; ask for more with --steps"
    return "" if run.trainable else "the probe saw no trainable tensor"


def apply_rules(audit: Audit) -> list[RuleResult]:
    """Those that found something come first, each cause before its effects."""
    with np.errstate(all="ignore"):
        results = [apply_rule(rule, audit) for rule in RULES]
        results += _against_the_second_layout(audit, thorough=not _chain(results))
    failed = sorted((one for one in results if one.ruling.findings), key=lambda r: r.ruling.findings[0].order)
    chain = _chain(failed)
    for result in chain[1:]:
        result.effect_of = chain[0].rule
    return failed + [result for result in results if not result.ruling.findings]


def _chain(results: list[RuleResult]) -> list[RuleResult]:
    return [one for one in results if one.ruling.findings and not one.ruling.findings[0].alone]


def _against_the_second_layout(audit: Audit, *, thorough: bool) -> list[RuleResult]:
    try:
        if not audit.steps:
            raise NotJudged("no update was sound")
        if not audit.layout.is_aligned:
            rulings = sharded.judge(audit, thorough=thorough)
            return [_result(rule, audit, own) for rule, own in zip(REPLAY_RULES, rulings, strict=True)]
        replay = find_replay(audit, thorough=thorough)
    except NotJudged as failure:
        reason = f"gradients and steps are not compared: {failure.reason}"
        return [_result(reference, audit, Ruling(unjudged=NotJudged(reason, failure.advice)))]
    return [apply_rule(rule, audit, replay) for rule in REPLAY_RULES]


def apply_rule(rule: ModuleType, audit: Audit, *more: object) -> RuleResult:
    try:
        return _result(rule, audit, rule.judge(audit, *more))
    except NotJudged as failure:
        return _result(rule, audit, Ruling(unjudged=failure))


def _result(rule: ModuleType, audit: Audit, ruling: Ruling) -> RuleResult:
    kept: list[Finding] = []
    declared, errors = [], dict(ruling.errors)
    for found in sorted(ruling.findings, key=lambda found: found.order):
        left = [key for key in found.tensors if not audit.allows(found.choice, key)]
        if found.choice and (audit.allows(found.choice) or (found.tensors and not left)):
            declared.append(str(found.choice))
            for key in found.tensors:
                errors.pop((key, found.update), None)
        elif all(found.phase != earlier.phase for earlier in kept):
            kept.append(replace(found, tensors=left))
    if (gap := ruling.unjudged) and all(audit.allows("partial", key) for key in gap.tensors or [""]):
        declared.append("partial")
    name = rule.__name__.rpartition(".")[2]
    return RuleResult(
        name, rule.TITLE, replace(ruling, findings=kept, errors=errors), list(dict.fromkeys(declared))
    )


def scope_of(audit: Audit, results: list[RuleResult]) -> Scope:
    run = audit.main
    watched = f"{run.updates} updates of {len(run.in_modules(run.trainable))} trainable tensors"
    compared = [f"watched {watched} on {audit.ranks} rank{'s' * (audit.ranks > 1)}, in {run.precision}"]
    compared += [
        one.words
        for name in ("reference", "optimizer", "evaluation", "resume")
        for one in results
        if one.rule == name and one.ruling.compared and not one.ruling.findings
    ]
    return Scope(compared=compared, left_out=list(dict.fromkeys(_left_out(results))))


def _left_out(results: list[RuleResult]) -> Iterator[str]:
    for result in results:
        yield from [result.ruling.unjudged.reason] if result.ruling.unjudged else []
        yield from result.ruling.left_out


def errors_of(audit: Audit, results: list[RuleResult]) -> TensorErrors | None:
    """For each tensor and update, the error that came closest to its tolerance."""
    worst: dict[tuple[str, int], tuple[float, float]] = {}
    for place, (error, tolerance) in (item for one in results for item in one.ruling.errors.items()):
        if place not in worst or error / tolerance > worst[place][0] / worst[place][1]:
            worst[place] = min(error, 1e12), tolerance
    measured = {key for key, _ in worst}
    keys = [key for key in dict.fromkeys([*audit.main.tensors, *sorted(measured)]) if key in measured]
    steps = list(range(1, audit.main.updates + 1))
    cells = [[worst.get((key, step), (None, None)) for step in steps] for key in keys]
    found, allowed = ([[cell[side] for cell in row] for row in cells] for side in (0, 1))
    return TensorErrors(tensors=keys, steps=steps, error=found, tolerance=allowed) if keys else None
