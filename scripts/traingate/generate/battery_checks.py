"""The checks of a battery's suites, as a user would write them."""

from collections.abc import Iterator
from typing import Any

from traingate.generate.battery_design import Design

Check = dict[str, Any]
ONE_RANK = {"num_ranks": 1, "accumulation": 1}

# Times are compared at their minimum, since load only adds to them. Below these amounts the operating
# system's scheduling and allocation decide the result, not the trainer.
SCHEDULING_SECONDS = 0.025
ALLOCATION_MB = 8


def _checks(*entries: Check) -> list[Check]:
    """Those for which the trainer has the metric or file."""
    return [entry for entry in entries if entry.get("metric") or entry.get("file")]


def _parity(name: str, metric: str | None, reference: dict[str, int], **options: Any) -> Check:
    return {"name": name, "kind": "parity", "metric": metric, "reference": dict(reference), **options}


def _within(design: Design, key: str) -> Check:
    """A default cannot know how many digits the trainer prints."""
    limits = design.battery.tolerances
    keys: Check = {"rel_tol": getattr(limits, key)} | ({"abs_tol": limits.loss} if key == "loss" else {})
    return keys if key in limits.model_fields_set else keys | {"to_printed_digits": True}


def _identical(design: Design, stage: str, **options: Any) -> Iterator[Check]:
    if not design.ranks:
        return
    weights = design.battery.weights and design.battery.weights.replace("{stage}", stage)
    yield {
        "name": "identical_checksum",
        "kind": "identical",
        "metric": design.battery.logs.checksum,
        **options,
    }
    yield {"name": "identical_weights", "kind": "identical", "file": weights, **options}


def parity_checks(design: Design, stage: str) -> list[Check]:
    battery, logs, limit = design.battery, design.battery.logs, design.battery.tolerances
    several = {"num_ranks": design.ranks}
    loss = _parity("loss", design.loss, ONE_RANK, **_within(design, "loss"))
    if battery.local_loss and design.uneven_ranks:  # A mean of unequal shards' means is not the batch's.
        even = [n for n in design.ranks if n not in design.uneven_ranks]
        loss = loss | {"where": {"num_ranks": [1, *even]}} if even or design.accumulation > 1 else {}
    rows = _parity("test_rows", logs.test_rows, ONE_RANK, reduce="last")
    if count := battery.test_rows:
        rows = {"name": "test_rows", "kind": "bounds", "metric": logs.test_rows, "min": count, "max": count}
    fastest = {"reduce": "min", "better": "lower"}
    checks = _checks(
        loss,
        _parity("grad_norm", logs.grad_norm, ONE_RANK, **_within(design, "grad_norm")),
        *_identical(design, stage, where=several),
        rows,
        _parity("test_loss", logs.test_loss, ONE_RANK, reduce="last", **_within(design, "test_loss")),
        _parity("test_accuracy", logs.test_accuracy, ONE_RANK, reduce="last", rel_tol=limit.test_accuracy),
        _parity("step_time_by_ranks", logs.step_time if design.ranks else None, {"num_ranks": 1}, **fastest)
        | {"warmup": design.steps // 2, "rel_tol": limit.step_time, "abs_tol": 2 * SCHEDULING_SECONDS},
        # A bare ratio has no such allowance, and a busy neighbour core alone can triple a short step.
        {"name": "step_time_growth", "kind": "bounds", "metric": logs.step_time, "reduce": "growth"}
        | {"max": 2 * (1 + limit.step_time), "where": {"num_ranks": [1]}},
    )
    if not design.ranks and design.accumulation == 1:  # The reference is the only case.
        return [check for check in checks if check["kind"] != "parity"]
    if not design.ranks or design.accumulation == 1:
        return checks
    return checks + _checks(
        _parity("step_time_by_accumulation", logs.step_time, {"accumulation": 1}, where=several, **fastest)
        | {"rel_tol": limit.step_time / 2, "abs_tol": SCHEDULING_SECONDS},
        _parity(
            "reductions", logs.reductions, {"accumulation": 1}, where=several, reduce="sum", better="lower"
        ),
    )


def resume_checks(design: Design) -> list[Check]:
    """Not exact, since a fresh process may add in another order: PyTorch's DDP does in its first step."""
    battery, logs, limit = design.battery, design.battery.logs, design.battery.tolerances
    files = {"kind": "resume", "after": "after", "straight": "straight"}
    series = files | {"before": "before"}
    weights = battery.weights if "{stage}" in (battery.weights or "") else None
    return _checks(
        {"name": "resume_loss", **series, "metric": design.loss, **_within(design, "loss")},
        {"name": "resume_grad_norm", **series, "metric": logs.grad_norm, **_within(design, "grad_norm")},
        {
            "name": "resume_weights",
            **files,
            "file": weights,
            "rel_tol": limit.weights,
            "abs_tol": limit.weights,
        },
        *_identical(design, "after"),
    )


def repeat_checks(design: Design, stage: str) -> list[Check]:
    logs, limit = design.battery.logs, design.battery.tolerances
    first = {"repeat": 1}
    checks = _checks(
        _parity("repeat_loss", design.loss, first, rel_tol=limit.repeat),
        _parity("repeat_grad_norm", logs.grad_norm, first, rel_tol=limit.repeat),
        _parity("repeat_test_loss", logs.test_loss, first, reduce="last", rel_tol=limit.repeat),
    )
    if not design.long_steps:
        return checks
    return checks + _checks(
        *_identical(design, stage, where={"run_steps": [design.long_steps]}),
        _parity("memory_growth", logs.memory or "peak_memory_mb", {"run_steps": design.steps}, reduce="max")
        | {"better": "lower", "rel_tol": limit.memory, "abs_tol": ALLOCATION_MB},
    )
