"""What an optimizer holds: its parameters, settings and state."""

from __future__ import annotations

from typing import Any

import torch

from traingate_probe.fingerprints import Table
from traingate_probe.models import Models


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def groups_of(optimizer: Any, models: Models) -> list[dict[str, Any]]:
    groups = []
    for group in optimizer.param_groups:
        settings = {}
        for key, value in group.items():
            for index, item in enumerate(value if isinstance(value, tuple) else [value]):
                name = f"{key}[{index}]" if isinstance(value, tuple) else str(key)
                if isinstance(item, (int, float)):
                    settings[name] = float(item)
                elif isinstance(item, torch.Tensor) and item.numel() == 1:
                    settings[name] = item.detach().clone().reshape(())
        groups.append({"tensors": models.numbers_of(group["params"]), "settings": settings})
    return groups


def state_of(optimizers: list[Any], models: Models) -> dict[str, Table]:
    """By kind, such as exp_avg. ZeRO keeps it in an inner optimizer, each tensor's on one rank."""
    tables: dict[str, Table] = {}
    for optimizer in optimizers:
        for parameter, state in optimizer.state.items():
            number = models.numbers.get(id(parameter))
            if number is None or not isinstance(state, dict):
                continue
            for kind, value in state.items():
                if isinstance(value, torch.Tensor) and value.shape == parameter.shape and kind != "step":
                    tables.setdefault(str(kind), Table()).add(number, models.names[number], value)
    return tables


def with_inner(optimizer: Any) -> list[Any]:
    inner = [value for value in vars(optimizer).values() if isinstance(value, torch.optim.Optimizer)]
    return [optimizer, *inner]


def steps_counted(optimizers: list[Any]) -> Any:
    """The optimizer's own count, which bias correction uses; 0 if it has no state, None if no count."""
    states = [state for optimizer in optimizers for state in optimizer.state.values() if state]
    count = next((state["step"] for state in states if isinstance(state, dict) and "step" in state), None)
    if isinstance(count, torch.Tensor):
        return count.clone().reshape(())
    return (count if isinstance(count, (int, float)) else None) if states else 0
