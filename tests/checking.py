"""Finished cases made by hand, so that checks are tested without training anything."""

from pathlib import Path
from types import SimpleNamespace

from traingate.checks.check import planned_check
from traingate.checks.evidence import Context, Evidence
from traingate.checks.judging import judge
from traingate.checks.soundness import Needs
from traingate.records.arrays import make_series


def series(values, *, metric="x", rank=0, instance=None, problem="", source=0, **more):
    """`values` is a list with no steps, a mapping by step, or (step, value) pairs."""
    if isinstance(values, dict):
        values = list(values.items())
    pairs = [value if isinstance(value, tuple) else (None, value) for value in values]
    found = make_series(metric, [value for _, value in pairs], [step for step, _ in pairs])
    return found | {"rank": rank, "instance": instance, "problem": problem, "source": source} | more


def case(
    *found, ranks=1, params=None, expect=None, stages=None, folder="/case", cwd=None, problems=(), name="x"
):
    stages = stages or {"main": list(found)}
    counts = ranks if isinstance(ranks, dict) else dict.fromkeys(stages, ranks)
    job = {
        "folder": str(folder),
        "conda": None,
        "nodes": 1,
        "stages": [{"name": s, "ranks": counts[s], "roles": {}, "cwd": str(cwd or folder)} for s in stages],
    }
    sources = [{"name": name, "file": None, "expect": expect or {}}]
    metrics = {"stages": stages, "problems": list(problems)}
    return SimpleNamespace(params=params or {}, job=job, sources=sources, metrics=metrics, logs=[])


def check(kind, *cases, suite_dir=".", past=(), **options):
    if kind not in ("files", "output") and "file" not in options:
        options.setdefault("metric", "x")
    if kind == "agree":
        options["across"] = "side"
    if kind == "parity":
        options["reference"] = {"side": 1}
    if len(cases) > 1:
        for number, one in enumerate(cases):
            one.params = {"side": number}
    own = planned_check(kind, kind, options)
    named = {options["metric"]: options.get("warmup", 0)} if options.get("metric") else {}
    needs = Needs(named, [own.partial_stages()], {(options.get("metric"), options.get("stage"))})
    context = Context(Path(suite_dir), {"site": "catalyst", "tier": "weekly"}, lambda *_: list(past), None)

    def examined(one):
        record = {"started": 1e9, "ended": 4e9, "stages": [{"name": "main", "logs": one.logs}]}
        return Evidence(one.params, one.job, record, one.sources, one.metrics, needs, context)

    (outcome,) = judge(own, list(map(examined, cases)))
    return outcome
